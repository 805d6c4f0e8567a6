"""Diagnoses whole training programs. A faulty one marks its culprit and the cause; the marks are model-labelled."""

import contextlib
import re
import runpy

import pytest
from support import PROGRAMS, line_in

import opscope

MARK = re.compile(r"# culprit: (\w+), step (\d+), (\w+)")
FAULTS = sorted((PROGRAMS / "faults").glob("*.py"))
HEALTHY = sorted((PROGRAMS / "healthy").glob("*.py"))


def record(program, run, **options):
    raises = (
        pytest.raises((AssertionError, ValueError, RuntimeError))
        if program.stem.endswith("_raises")
        else contextlib.nullcontext()
    )
    with raises, opscope.record(run, **options):
        runpy.run_path(str(program), run_name="__main__")


def mark_in(program):
    matches = ((number, MARK.search(line)) for number, line in enumerate(program.read_text().splitlines(), 1))
    (mark,) = [((number, match[1], int(match[2])), match[3]) for number, match in matches if match]
    return mark


def place_of(finding, program):
    return line_in(finding.details["stack"], program), finding.phase, finding.step


@pytest.mark.filterwarnings("ignore:var")
@pytest.mark.parametrize("program", FAULTS, ids=lambda path: path.stem)
def test_the_culprit_comes_first(program, run):
    record(program, run)
    diagnosis = opscope.diagnose(run)
    assert diagnosis.findings, diagnosis
    place, cause = mark_in(program)
    assert place_of(diagnosis.findings[0], program) == place, diagnosis
    assert len(diagnosis.findings) == 1, diagnosis
    assert len(str(diagnosis).splitlines()) <= 40
    assert diagnosis.findings[0].cause == cause, diagnosis


@pytest.mark.parametrize(("name", "skipped"), [("scaler_hides_one_singular_step", True), ("scaler_bypassed", False)])
def test_a_step_is_called_skipped_only_if_the_scaler_skipped_it(name, skipped, run):
    record(PROGRAMS / "faults" / f"{name}.py", run)
    diagnosis = opscope.diagnose(run)
    assert diagnosis.findings[0].details["damage"]["step_was_skipped"] is skipped
    assert ("GradScaler skipped the step" in " ".join(str(diagnosis).split())) is skipped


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
    assert (place_of(first, program), first.cause) == mark_in(program)
    assert first.stack == opscope.diagnose(run).findings[0].stack
