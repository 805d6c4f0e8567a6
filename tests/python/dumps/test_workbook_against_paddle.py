"""Our workbook against Paddle's own. OPSCOPE_PADDLE_PYTHON names a Python that has paddlepaddle and xlsxwriter."""

import math
import os
import subprocess
from pathlib import Path

import openpyxl
import pytest
from dumps_support import Compared, write_log

PYTHON = os.environ.get("OPSCOPE_PADDLE_PYTHON", "")
RUNS = Path(__file__).with_name("paddle_runs.py")
SIDE = ["dtype", "max", "min", "mean", "zeros"]
TITLES = ["op", "tensor", "numel", "abnormal", *(f"{run} {name}" for run in ("ref", "cand") for name in SIDE)]
TITLES += ["cand inf", "cand nan", "max ratio", "min ratio", "mean ratio"]
DTYPES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16", "--": None}

pytestmark = pytest.mark.skipif(not PYTHON, reason="OPSCOPE_PADDLE_PYTHON is not set")


def paddle(*arguments):
    done = subprocess.run([PYTHON, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def paddle_rows(reference, candidate, file, scale):
    call = "import sys; from paddle.amp.debugging import compare_accuracy as c; c(*sys.argv[1:4], int(sys.argv[4]))"
    paddle("-c", call, reference, candidate, file, scale)
    rows = openpyxl.load_workbook(file)["worker_cpu"].iter_rows(min_row=3, values_only=True)
    return [dict(zip(TITLES, row, strict=True)) for row in rows]


def assert_same_number(ours, text):
    """Paddle's cell is text with six decimals, made from a float32, and ours has seven digits. The errors add."""
    if text in ("--", None):
        assert ours is None
    else:
        theirs = float(text)
        decimals = 0 if "E" in str(text) else 5e-7
        digits = 1e-6 * abs(theirs) if math.isfinite(theirs) else 0
        assert float(ours) == pytest.approx(theirs, abs=decimals + digits, nan_ok=True)


def assert_same_row(ours, theirs):
    name, _, call = (theirs["tensor"] or "").replace("/", "").partition("#")
    assert (ours["op"], ours["tensor"] or "", ours["numel"]) == (theirs["op"], name, theirs["numel"])
    assert call == "" or int(call) == ours["call"]
    assert (ours["status"] not in (None, "candidate only")) >= (theirs["abnormal"] == "1")
    for run in ("ref", "cand"):
        assert ours[f"{run} dtype"] == DTYPES[theirs[f"{run} dtype"]]
        for statistic in ("max", "min", "mean"):
            assert_same_number(ours[f"{run} {statistic}"], theirs[f"{run} {statistic}"])
    # Paddle's defect: it shows the reference's zeros for both runs.
    for zeros in ("ref zeros", "cand zeros"):
        assert_same_number(ours["ref zeros"], theirs[zeros])
    for count in ("cand inf", "cand nan"):
        assert (ours[count] or 0) == (0 if theirs[count] == "--" else int(theirs[count]))
    for statistic in ("max", "min", "mean"):
        ratio = ours[f"{statistic} ratio"]
        if ours[f"ref {statistic}"] == 0 and ours[f"cand {statistic}"] != 0:
            assert (abs(float(ratio)), float(theirs[f"{statistic} ratio"])) == (math.inf, 1)  # another defect
        else:
            scaled = None if ratio is None else float(ratio) * (ours["loss scale"] or 1)
            assert_same_number(scaled, theirs[f"{statistic} ratio"])


def assert_same_workbook(reference, candidate, folder, scale):
    theirs = paddle_rows(reference, candidate, folder / "paddle.xlsx", scale)
    ours = Compared(reference, candidate, folder, loss_scale=scale).rows
    assert len(ours) == len(theirs) > 0
    for our_row, their_row in zip(ours, theirs, strict=True):
        assert_same_row(our_row, their_row)


def test_a_training_run(tmp_path):
    for run in ("fp32", "bf16"):  # in a process each, since Paddle numbers its layers' names by process
        paddle(RUNS, tmp_path, run)
    assert_same_workbook(tmp_path / "fp32", tmp_path / "bf16", tmp_path, 1)


def test_named_tensors_with_overflow_underflow_and_a_loss_scale(tmp_path):
    reference = write_log(tmp_path / "fp32", [paddle(RUNS, "--named", "float32", 1)])
    candidate = write_log(tmp_path / "fp16", [paddle(RUNS, "--named", "float16", 128)])
    assert_same_workbook(reference, candidate, tmp_path, 128)
