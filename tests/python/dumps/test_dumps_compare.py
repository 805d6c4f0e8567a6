import inspect
import math

import pytest
from dumps_support import FIXTURES, Compared, compare_accuracy, line, write_log

import opscope


@pytest.fixture
def compare(tmp_path):
    def compare_lines(reference, candidate, **options):
        return Compared(write_log(tmp_path / "a", reference), write_log(tmp_path / "b", candidate), tmp_path, **options)

    return compare_lines


@pytest.mark.parametrize("run", ["fp32", "fp16", "bf16"])
def test_healthy_runs_agree_despite_casts_and_scales(run, tmp_path):
    compared = Compared(FIXTURES / "fp32", FIXTURES / run, tmp_path)
    assert compared.agrees
    assert {row["status"] for row in compared.rows} <= {None, "candidate only"}
    assert {row["op"] for row in compared.rows if row["status"]} <= {"cast", "cast_grad", "scale", "scale_grad"}
    assert ("Loss scale taken out: 1024" in compared.summary) == (run == "fp16")


def test_the_scaled_run_may_be_the_reference(tmp_path):
    compared = Compared(FIXTURES / "fp16", FIXTURES / "fp32", tmp_path)
    assert compared.agrees
    assert {row["status"] for row in compared.rows} == {None, "reference only"}


def test_a_wrong_attention_scale_is_the_only_finding(tmp_path, capsys):
    compared = Compared(FIXTURES / "fp32", FIXTURES / "bf16_wrong_scale", tmp_path)
    [row] = compared.findings
    assert (row["op"], row["step"], row["phase"]) == ("scale", 0, "forward")
    assert row["max ratio"] == pytest.approx(32**0.5, rel=0.01)
    assert sum(row["status"] == "above expected" for row in compared.rows) > 10
    assert capsys.readouterr().out.startswith("The runs diverge at scale")


def test_a_given_loss_scale_overrides(tmp_path):
    assert Compared(FIXTURES / "fp32", FIXTURES / "fp16", tmp_path, loss_scale=1024).agrees
    assert Compared(FIXTURES / "fp32", FIXTURES / "fp16", tmp_path, loss_scale=8).findings[0]["op"] == "mean_grad"


def step(scale=1.0, dtype="fp32", *more):
    gradient = line("matmul_grad", scale, -scale, dtype=dtype)
    return [line("matmul", dtype=dtype), line("mean", numel=1), gradient, *more, line("sgd_")]


def test_the_loss_scale_is_found_anew_in_each_step(compare):
    compared = compare(step() * 3, step(1024, "fp16") + step(1000, "fp16") + step(512, "fp16"))
    assert compared.agrees
    assert [row["loss scale"] for row in compared.rows if row["phase"] == "backward"] == [1024, 1000, 512]


@pytest.mark.parametrize(("factor", "dtype"), [(2, "fp32"), (3, "fp16")])
def test_not_every_factor_is_a_loss_scale(factor, dtype, compare):
    assert compare(step(), step(factor, dtype)).findings[0]["op"] == "matmul_grad"


def test_an_extra_call_of_an_op_does_not_shift_the_pairs(compare):
    calls = [line("multiply", size, -size) for size in (1, 3, 9)]
    compared = compare([*calls, *step()], [line("multiply", 50, -50), *calls, line("abs"), *step()])
    assert [row["ref max"] for row in compared.rows[:5]] == [None, 1, 3, 9, None]
    assert not compared.findings


def test_named_tensors_pair_in_any_order(compare):
    named = [line("matmul", size, -size, tensor=f"out_{size}") for size in (1, 3, 9)]
    assert compare(named, [text.replace(", dtype", ".cast_fp16, dtype") for text in reversed(named)]).agrees


def test_an_overflow_is_traced_back_to_the_cast(compare):
    half = [line(op, math.inf, dtype="fp16", inf=3) for op in ("cast", "matmul")]
    compared = compare([line("exp", 1e5), line("matmul", 1e5)], [line("exp", 1e5), *half])
    assert [row["op"] for row in compared.findings] == ["cast"]
    assert compared.rows[0]["status"] == "beyond float16"


@pytest.mark.parametrize(
    ("reference", "candidate", "words"),
    [
        (line("scale", 1e-9, 0), line("scale", 0, 0, dtype="fp16"), "too small for float16"),
        (line("gaussian", 3), line("gaussian", 2.5), "check their seeds"),
        (line("log", nan=1), line("log"), "The reference has NaN or Inf"),
    ],
)
def test_the_kind_of_difference_is_named(reference, candidate, words, compare):
    assert words in compare([line("abs"), reference], [line("abs"), candidate]).summary


def test_masks_and_cancelling_gradients_are_no_faults(compare):
    def run(mask, noise, dtype):
        bias = line("add_grad", noise, -noise, numel=8, dtype=dtype)
        return [line("add", 2, mask, dtype=dtype, inf=int(math.isinf(mask))), *step(1, dtype, bias)]

    assert compare(run(-1e9, 1e-8, "fp32"), run(-math.inf, 1e-3, "fp16")).agrees
    assert compare(run(-1e9, 1e-8, "fp32"), run(-math.inf, 0.5, "fp16")).findings[0]["op"] == "add_grad"


def test_a_skipped_step_or_slow_drift_ends_the_judging(compare):
    overflow = [line("add_grad", math.inf, dtype="fp16", inf=1), line("check_finite_and_unscale_", math.inf, inf=1)]
    assert "scaler skipped an update" in compare(step(1, "fp32", line("add_grad")), step(8, "fp16", *overflow)).summary
    drifting = compare([line("add")] * 400, [line("add", 1 + i / 1000, dtype="bf16") for i in range(400)])
    assert "No verdict" in drifting.summary
    assert "drift apart" in drifting.summary


def test_little_overlap_is_not_agreement(compare):
    compared = compare([line("abs"), *[line("add")] * 9], [line("abs"), *[line("add", numel=32)] * 9])
    assert "No verdict" in compared.summary
    assert len(compared.rows) == 19


def test_a_rank_that_one_run_lacks_is_listed(tmp_path):
    for run, devices in (("a", (0, 1, 2)), ("b", (0, 2))):
        for device in devices:
            write_log(tmp_path / run, step(), f"worker_gpu.{device}")
    compared = Compared(tmp_path / "a", tmp_path / "b", tmp_path)
    assert compared.book.sheetnames == ["Summary", "worker_gpu.0", "worker_gpu.1", "worker_gpu.2"]
    assert "only one of the runs has worker_gpu.1" in compared.summary
    assert not compared.agrees
    assert {row["status"] for row in Compared(tmp_path / "a", None, tmp_path).rows} == {"reference only"}


def test_the_signature_is_paddles():
    parameters = inspect.signature(compare_accuracy).parameters
    assert list(parameters) == ["dump_path", "another_dump_path", "output_filename", "loss_scale", "dump_all_tensors"]
    assert (parameters["loss_scale"].default, parameters["dump_all_tensors"].default) == (1, False)


@pytest.mark.parametrize(
    ("candidate", "output", "options", "message"),
    [
        ("fp16", "out.xlsx", {"dump_all_tensors": True}, "hold only statistics"),
        ("fp16", "out.xlsx", {"loss_scale": 0}, "must be a positive number"),
        ("fp16", "out.xls", {}, "must end in .xlsx or .csv"),
        ("fp16", "missing/out.csv", {}, "No such file or directory"),
        ("missing", "out.xlsx", {}, "cannot open"),
    ],
)
def test_bad_arguments_are_errors_and_write_nothing(candidate, output, options, message, tmp_path):
    with pytest.raises(opscope.Error, match=message):
        compare_accuracy(FIXTURES / "fp32", FIXTURES / candidate, tmp_path / output, **options)
    assert not list(tmp_path.iterdir())
