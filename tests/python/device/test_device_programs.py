"""The fault programs and the healthy ones have the same findings on a device as on the CPU."""

import contextlib
import runpy

import pytest
from support import PROGRAMS, line_in

import opscope

SHARE_MEMORY_WITH_NUMPY = {"checkpoint_holds_nan", "nan_written_through_numpy"}
FOUND = [*sorted(PROGRAMS.glob("faults/*.py")), *sorted(PROGRAMS.glob("healthy/*.py"))]
ALL = [path for path in FOUND if path.stem not in SHARE_MEMORY_WITH_NUMPY]
# A GPU has other random numbers and other rules for autocast. These programs rest on neither.
FOR_A_GPU = {
    "accumulation_then_clipping",
    "checkpoint_masked_exponential",
    "custom_function_product",
    "division_by_empty_mask",
    "every_label_ignored",
    "fp16_sum_overflow",
    "gradient_hook_divides_by_zero",
    "in_place_through_slice",
    "inf_label_alone",
    "inference_masked_pooling",
    "inference_with_masks",
    "logged_metrics",
    "nan_learning_rate",
    "norm_of_zero_vector",
    "running_extremes",
    "sparse_embedding",
    "uninitialised_parameter",
}


def findings_of(program, run, run_program):
    errors = (AssertionError, ValueError, RuntimeError)
    with pytest.raises(errors) if program.stem.endswith("_raises") else contextlib.nullcontext(), opscope.record(run):
        run_program(program)
    diagnosis = opscope.diagnose(run)
    return diagnosis.warnings, [
        (finding.kind, finding.cause, finding.phase, finding.step, line_in(finding.details["stack"], program))
        for finding in diagnosis.findings
    ]


@pytest.mark.filterwarnings("ignore:var")
@pytest.mark.parametrize("program", ALL, ids=lambda path: path.stem)
def test_findings_are_those_on_the_cpu(program, device, tmp_path, monkeypatch):
    if device.name == "cuda" and program.stem not in FOR_A_GPU:
        pytest.skip("it may go otherwise on a GPU")
    if device.name == "sim" and program.stem == "sparse_embedding":
        pytest.skip("sim has no sparse tensors")
    expected = findings_of(program, tmp_path / "cpu", lambda path: runpy.run_path(str(path), run_name="__main__"))
    assert expected[1] or program.parent.name == "healthy"
    found = findings_of(program, tmp_path / "device", device.run_program)
    assert found == expected
    # Read as a large recording is, its digests arrive beyond the excerpt.
    whole = opscope.diagnose(tmp_path / "device").to_dict()["findings"]
    monkeypatch.setenv("OPSCOPE_READ_LIMIT", "1")
    assert opscope.diagnose(tmp_path / "device").to_dict()["findings"] == whole
