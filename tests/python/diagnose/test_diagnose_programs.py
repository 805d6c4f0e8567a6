"""Diagnoses whole training programs. A faulty one marks its culprit; the marks are model-labelled."""

import contextlib
import re
import runpy

import pytest
from support import PROGRAMS, line_in

import opscope

MARK = re.compile(r"# culprit: (\w+), step (\d+)")
FAULTS = sorted((PROGRAMS / "faults").glob("*.py"))
HEALTHY = sorted((PROGRAMS / "healthy").glob("*.py"))
CAUSES = {
    "checkpoint_holds_nan": "bad_weights",
    "ctc_input_too_short": "impossible_alignment",
    "entropy_of_masked_policy": "infinite_constant",
    "exploding_learning_rate": "divergence",
    "focal_loss_fractional_gamma": "singular_gradient",
    "fp16_attention_scores": "fp16_overflow",
    "inf_label_alone": "bad_input",
    "kl_with_underflowed_teacher": "log_of_zero",
    "loop_breaks_on_nan_loss": "single_sample",
    "masked_logit_is_target": "masked_target",
    "mean_of_empty_selection": "empty_reduction",
    "nan_learning_rate": "nan_argument",
    "pow_of_negative_base": "out_of_domain",
    "scaler_bypassed": "scaler_bypassed",
    "schedule_divides_by_zero": "division_by_zero",
    "uninitialised_parameter": "uninitialized",
}


def record(program, run, **options):
    raises = (
        pytest.raises((AssertionError, ValueError, RuntimeError))
        if program.stem.endswith("_raises")
        else contextlib.nullcontext()
    )
    with raises, opscope.record(run, **options):
        runpy.run_path(str(program), run_name="__main__")


def marks(program):
    matches = ((number, MARK.search(line)) for number, line in enumerate(program.read_text().splitlines(), 1))
    return [(number, match[1], int(match[2])) for number, match in matches if match]


@pytest.mark.filterwarnings("ignore:var")
@pytest.mark.parametrize("program", FAULTS, ids=lambda path: path.stem)
def test_the_culprit_comes_first(program, run):
    record(program, run)
    diagnosis = opscope.diagnose(run)
    assert diagnosis.findings, diagnosis
    first = diagnosis.findings[0]
    assert (line_in(first.details["stack"], program), first.phase, first.step) in marks(program), diagnosis
    assert first.cause == CAUSES[program.stem] if program.stem in CAUSES else first.cause != "unknown"
    assert len(diagnosis.findings) == 1, diagnosis
    assert len(str(diagnosis).splitlines()) <= 40


@pytest.mark.parametrize("program", HEALTHY, ids=lambda path: path.stem)
def test_a_healthy_program_is_neither_stopped_nor_blamed(program, run):
    record(program, run, stop_on_nan=True)
    diagnosis = opscope.diagnose(run)
    expected = ["crash"] if program.stem.endswith("_raises") else []
    assert [finding.kind for finding in diagnosis.findings] == expected, diagnosis
    assert not diagnosis.warnings


@pytest.mark.parametrize(
    "name", ["fp16_sum_overflow", "norm_of_zero_vector", "scaler_forward_overflow", "inference_masked_pooling"]
)
def test_stop_on_nan_raises_with_the_same_culprit(name, run):
    program = PROGRAMS / "faults" / f"{name}.py"
    with pytest.raises(opscope.NonFiniteError) as raised:
        record(program, run, stop_on_nan=True)
    first = raised.value.diagnosis.findings[0]
    assert (line_in(first.details["stack"], program), first.phase, first.step) in marks(program)
    assert first.stack == opscope.diagnose(run).findings[0].stack
