"""Real Triton kernels: run by its interpreter on the CPU, and compiled on a GPU."""

import importlib.util
import os
import subprocess
import sys

import pytest
from kernels_support import ON_GPU, place_of
from support import PROGRAMS, recorded_ops

import opscope

PROGRAM = PROGRAMS / "triton_kernels.py"
LIGER = PROGRAMS / "liger_llama.py"
# Each with the kernel, the phase and the module in which it must be found.
LIGER_FAULTS = {
    "norm_forward": ("_rms_norm_forward_kernel", "forward", "model.layers.0.input_layernorm"),
    "norm_backward": ("_rms_norm_backward_kernel", "backward", "model.norm"),
    "swiglu_backward": ("_swiglu_backward_kernel", "backward", "model.layers.1.mlp"),
    "rope_backward": ("_triton_rope", "backward", "model.layers.1.self_attn"),
    "loss_gradient": ("liger_cross_entropy_kernel", "forward", ""),
}

pytestmark = pytest.mark.skipif(importlib.util.find_spec("triton") is None, reason="Triton comes with torch for CUDA")


def record(program, folder, way, *arguments):
    """The interpreter must be chosen before Triton is imported."""
    environment = os.environ | ({"OPSCOPE_DEVICE_DIGEST": "aten"} if way == "late" else {})
    command = [sys.executable, program, folder, "cuda" if way == "cuda" else "cpu", *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(scope="module", params=["cpu", "late", pytest.param("cuda", marks=ON_GPU)])
def runs(request, tmp_path_factory):
    return record(PROGRAM, tmp_path_factory.mktemp("triton"), request.param)


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=ON_GPU)])
def liger_runs(request, tmp_path_factory):
    variants = ["plain", "liger", "norm_nan", *LIGER_FAULTS]
    return record(LIGER, tmp_path_factory.mktemp("liger"), request.param, "float32", *variants)


def line_marked(mark):
    lines = PROGRAM.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"  # {mark}"))


def test_a_launch_is_one_op_with_what_it_wrote(runs):
    launches = recorded_ops(runs / "tuned", "--op", "triton::*", "--steps", "0:1")
    assert [(op["op"], [port["slot"] for port in op["outputs"]]) for op in launches] == [
        ("triton::exponential", ["target"]),
        ("triton::multiply_in_place", ["pair[0]"]),
    ]
    assert launches[0]["arguments"] == {"scale": 1}
    assert recorded_ops(runs / "tuned", "--op", "extension::*") == []


@pytest.mark.parametrize("name", ["tuned", "right", "with_extension"])
def test_right_kernels_agree_with_the_plain_ops(name, runs):
    assert opscope.compare(runs / "plain", runs / name).verdict == "within_rounding"
    assert not opscope.diagnose(runs / name).findings
    assert opscope.diagnose(runs / name).warnings == []


@pytest.mark.parametrize(
    ("mark", "kernel", "phase"),
    [
        ("forward", "exponential", "forward"),
        ("backward", "multiply_in_place", "backward"),
        ("update", "descend", "optimizer"),
    ],
)
def test_a_wrong_kernel_is_named_with_its_launch(mark, kernel, phase, runs):
    (finding,) = opscope.compare(runs / "plain", runs / f"wrong_{mark}").findings
    assert place_of(finding, PROGRAM) == (f"triton::{kernel}", phase, line_marked(mark))


@pytest.mark.parametrize(
    ("name", "op", "phase", "mark"),
    [
        ("overflow", "triton::exponential", "forward", "forward"),
        ("older_nan", "aten::sqrt", "forward", "poison"),
        ("older_nan_in_totals", "aten::sqrt", "forward", "poison"),
        ("nan_update", "triton::descend", "optimizer", "update"),
    ],
)
def test_a_nan_is_traced_to_or_through_a_kernel(name, op, phase, mark, runs):
    (finding,) = opscope.diagnose(runs / name).findings
    assert place_of(finding, PROGRAM) == (op, phase, line_marked(mark))


def test_ligers_kernels_agree_with_the_plain_llama(liger_runs):
    launched = {op["op"] for op in recorded_ops(liger_runs / "liger", "--op", "triton::*")}
    assert launched >= {f"triton::{kernel}" for kernel, _, _ in LIGER_FAULTS.values()}
    for runs in (("plain", "liger"), ("liger", "plain")):
        comparison = opscope.compare(*(liger_runs / name for name in runs))
        assert (comparison.verdict, comparison.harmless) == ("within_rounding", [])


@pytest.mark.parametrize("fault", LIGER_FAULTS)
@pytest.mark.parametrize("reference", ["plain", "liger"])
def test_a_fault_in_one_of_ligers_kernels_is_named(fault, reference, liger_runs):
    (finding,) = opscope.compare(liger_runs / reference, liger_runs / fault).findings
    kernel, phase, module = LIGER_FAULTS[fault]
    assert (finding.op, finding.phase, finding.module, finding.step) == (f"triton::{kernel}", phase, module, 0)


def test_a_nan_in_one_of_ligers_kernels_is_named(liger_runs):
    (finding,) = opscope.diagnose(liger_runs / "norm_nan").findings
    assert (finding.op, finding.cause) == ("triton::_rms_norm_forward_kernel", "kernel")
