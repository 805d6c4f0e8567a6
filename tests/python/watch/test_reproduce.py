"""The script for a bug report runs the blamed op with torch alone."""

import stat
import subprocess
import sys

import pytest
import torch
from support import cli
from watch_support import JOB, replay, watch

import opscope


def record(run, compute, **options):
    weight = torch.ones(3, 4, requires_grad=True)
    with opscope.record(run, **options):
        compute(weight).sum().backward()


def test_from_a_replay(tmp_path):
    watch(tmp_path, JOB, "backward")
    assert "opscope replay" in cli("reproduce", "watched", cwd=tmp_path, expect=2).stderr
    replay(tmp_path)
    said = cli("reproduce", "replayed", "-o", "bug.py", cwd=tmp_path).stdout
    assert stat.S_IMODE((tmp_path / "bug.safetensors").stat().st_mode) == 0o600
    alone = "import runpy, sys; sys.modules |= dict.fromkeys(['opscope', 'safetensors']); runpy.run_path('bug.py')"
    done = subprocess.run([sys.executable, "-c", alone], cwd=tmp_path, capture_output=True, text=True)
    shown = "As recorded: aten.div.Tensor gives 0 NaN and 6 Inf\nIn float64: aten.div.Tensor gives 0 NaN and 6 Inf\n"
    assert (done.returncode, done.stdout) == (1, shown) and said.endswith(shown)
    assert len((tmp_path / "bug.py").read_text().splitlines()) < 60


CASES = {
    "exp": (lambda x: (x * 100).T.exp(), "exp.default gives 0 NaN and 12 Inf", "is finite"),
    "_to_copy": (lambda x: (x * 1e5).half(), "_to_copy.default gives 0 NaN and 12 Inf", "is finite"),
    "sum": (lambda x: (x * 3e38).sum(1), "sum.dim_IntList gives 0 NaN and 3 Inf", "is finite"),
    "div_": (lambda x: (x * 0).div_(0), "div_.Tensor gives 12 NaN and 0 Inf", "gives 12 NaN and 0 Inf"),
    "native_layer_norm": (
        lambda x: torch.layer_norm(x, [4], eps=0),
        "gives 12 NaN and 3 Inf",
        "gives 12 NaN and 3 Inf",
    ),
}


@pytest.mark.parametrize("op", CASES)
def test_from_saved_tensors_it_says_whether_float64_helps(run, tmp_path, op):
    compute, recorded, widened = CASES[op]
    record(run, compute, save_tensors=op)
    lines = cli("reproduce", run, "-o", tmp_path / "bug.py").stdout.splitlines()
    assert lines[1].endswith(recorded) and lines[2].endswith(widened)


def test_it_says_what_is_missing_and_replaces_nothing_unasked(run, tmp_path):
    script = tmp_path / "bug.py"
    record(run, torch.exp)
    assert "no harmful NaN or Inf" in cli("reproduce", run, "-o", script, expect=2).stderr
    record(run, CASES["exp"][0], overwrite=True)
    assert "--save-tensors exp --save-steps 0" in cli("reproduce", run, "-o", script, expect=2).stderr
    assert list(tmp_path.glob("bug*")) == []
    script.write_text("mine")
    assert "--force" in cli("reproduce", run, "-o", script, expect=2).stderr
    assert script.read_text() == "mine"
