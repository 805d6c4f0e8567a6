"""Compares variants of one program. Its marks are model-labelled."""

import csv
import functools
import runpy

import pytest
import torch
from support import PROGRAMS, cli, line_in, strict_json
from torch import nn

import opscope

PROGRAM = PROGRAMS / "variants.py"
train = runpy.run_path(str(PROGRAM))["train"]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    @functools.cache
    def record(switches):
        with opscope.record(tmp_path_factory.mktemp("variant")) as folder:
            train(switches)
        return folder

    return record


def lines_for(switch):
    marks = (line.partition("# blame: ")[2].split(", ") for line in PROGRAM.read_text().splitlines())
    return [number for number, names in enumerate(marks, 1) if switch in names]


HARMLESS = ["", "sdpa", "builtin_norm", "gelu_by_hand", "reordered", "times_one", "renamed", "foreach", "fused"]
HARMLESS += ["checkpoint", "checkpoint reentrant", "accumulated", "sdpa builtin_norm renamed fused"]
PRECISIONS = ["", "bf16", "fp16 scaler"]


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("change", HARMLESS)
def test_a_harmless_change_agrees(change, precision, recorded):
    result = opscope.compare(recorded(""), recorded(f"{change} {precision}"))
    assert result.verdict in ("identical", "within_rounding"), result
    assert opscope.compare(recorded(f"{change} {precision}"), recorded("")).verdict == result.verdict


@pytest.mark.parametrize(
    ("common", "change"),
    [
        ("relu", "bf16"),
        ("sgd relu", "fp16 scaler"),
        ("dropout", "bf16"),
        ("inference", "bf16 sdpa"),
        ("sgd", "pure_bf16"),
        ("", "fp16 scaler skips"),
        ("bf16", "sdpa fused"),
    ],
)
def test_more_pairs_that_agree(common, change, recorded):
    result = opscope.compare(recorded(common), recorded(f"{common} {change}"))
    assert result.verdict == "within_rounding", result


FAULTS = [
    ("", "eps", "argument"),
    ("", "unbiased", "argument"),
    ("", "scale", "argument"),
    ("", "leak", "argument"),
    ("", "softmax_dim", "argument"),
    ("sdpa", "not_causal", "argument"),
    ("", "clip_limit", "argument"),
    ("", "lr", "argument"),
    ("", "beta2", "argument"),
    ("", "relu", "computation"),
    ("inference", "relu", "computation"),
    ("", "dropout", "computation"),
    ("", "smoothing", "computation"),
    ("", "no_residual", "argument"),
    ("accumulated sgd", "undivided", "computation"),
    ("", "no_transpose", "layout"),
    ("", "unshifted", "layout"),
    ("", "detach", "gradient_flow"),
    ("sgd", "nesterov", "argument"),
    ("", "seed", "weights"),
    ("", "shuffled", "data"),
    ("dropout", "extra_draw", "random"),
]


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(("common", "fault", "kind"), FAULTS)
def test_a_fault_comes_first(common, fault, kind, precision, recorded):
    result = opscope.compare(recorded(common), recorded(f"{common} {fault} {precision}"))
    assert result.verdict == "diverges", result
    first = result.findings[0]
    assert (line_in(first.details["stack"], PROGRAM) in lines_for(fault), first.kind) == (True, kind), result
    assert len(result.findings) == 1, result


@pytest.mark.parametrize(
    ("common", "change", "fault", "kind"),
    [
        ("", "fp16 scaler", "clip_scaled", "loss_scale"),
        ("tiny_lr", "", "pure_bf16", "update_lost"),
        ("", "sdpa", "not_causal", "computation"),
        ("", "sdpa renamed bf16", "relu", "computation"),
        ("", "fused", "lr", "argument"),
        ("", "", "head_left_out", "update"),
        ("", "", "no_zero_grad", "gradient"),
        ("", "bf16", "no_zero_grad", "gradient"),
        ("", "accumulated", "undivided", "gradient_scale"),
        ("", "accumulated bf16", "undivided", "gradient_scale"),
        ("", "accumulated fp16 scaler", "undivided", "gradient_scale"),
    ],
)
def test_a_fault_among_other_changes(common, change, fault, kind, recorded):
    result = opscope.compare(recorded(common), recorded(f"{common} {change} {fault}"))
    assert result.findings, result
    first = result.findings[0]
    assert (line_in(first.details["stack"], PROGRAM) in lines_for(fault), first.kind) == (True, kind), result


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("fault", ["relu", "no_residual", "scale"])
def test_a_fault_is_found_in_its_block_though_the_micro_batches_differ(fault, precision, recorded):
    result = opscope.compare(recorded(""), recorded(f"accumulated {fault} {precision}"))
    assert result.findings and result.findings[0].module.startswith("blocks.1"), result


@pytest.mark.parametrize("optimizer", [torch.optim.SGD, torch.optim.AdamW])
def test_steps_that_the_scaler_skips_are_no_finding(optimizer, tmp_path):
    def program(low):
        model = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 4))
        update, scaler = optimizer(model.parameters(), 1e-2), torch.amp.GradScaler("cpu", enabled=low)
        for _ in range(6):
            with torch.autocast("cpu", torch.float16, enabled=low):
                loss = nn.functional.mse_loss(model(torch.randn(16, 16)), torch.randn(16, 4) * 5 + 3)
            scaler.scale(loss).backward()
            scaler.step(update)
            scaler.update()
            update.zero_grad()

    result = opscope.compare(*record_both(tmp_path, program))
    assert (result.verdict, "skipped step 0" in result.text()) == ("within_rounding", True), result


def test_a_wrong_scale_is_named_though_the_reference_has_fused_attention(recorded):
    (finding,) = opscope.compare(recorded("sdpa"), recorded("scale bf16")).findings
    assert line_in(finding.details["stack"], PROGRAM) in lines_for("scale")
    assert finding.details["differences"][0] == {
        "what": "attention scale",
        "reference": "0.3536",
        "candidate": "0.1768",
    }


def record_both(tmp_path, program):
    for is_candidate, name in enumerate(("ref", "cand")):
        with opscope.record(tmp_path / name):
            torch.manual_seed(0)
            program(bool(is_candidate))
    return tmp_path / "ref", tmp_path / "cand"


def large_angles(low):
    (torch.arange(3000.0, 3064).to(torch.bfloat16 if low else torch.float32) * 0.37).sin()


def long_sum(low):
    total = torch.zeros(64, dtype=torch.bfloat16 if low else torch.float32)
    for _ in range(700):
        total += torch.rand(64)


def tiny_gradients(low):
    model = nn.Linear(16, 16)
    with torch.autocast("cpu", torch.float16, enabled=low):
        output = model(torch.randn(64, 16))
    (output.float().square().mean() * 1e-5).backward()


def overflow(low):
    (torch.rand(64) * 20).to(torch.float16 if low else torch.float32).exp().sum()


@pytest.mark.parametrize(
    ("program", "kind", "op"),
    [
        (large_angles, "precision", "aten::sin"),
        (long_sum, "accumulation", "aten::add_.Tensor"),
        (tiny_gradients, "underflow", "aten::_to_copy"),
        (overflow, "nonfinite", "aten::exp"),
    ],
)
def test_low_precision_is_blamed_where_it_ruins_a_result(program, kind, op, tmp_path):
    result = opscope.compare(*record_both(tmp_path, program))
    assert [(finding.kind, finding.op) for finding in result.findings] == [(kind, op)], result


def test_a_kernel_that_gives_another_result_for_the_same_bits_is_blamed(tmp_path):
    @torch.library.custom_op("compare_tests::smooth", mutates_args=())
    def smooth(x: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(x.numpy() * factor)

    for name, factor in (("ref", 0.5), ("same", 0.5), ("cand", 0.55)):  # noqa: B007, the kernel reads it
        with opscope.record(tmp_path / name):
            smooth(torch.linspace(-1, 1, 64).exp()).tanh().sum()
    assert opscope.compare(tmp_path / "ref", tmp_path / "same").verdict == "identical"
    result = opscope.compare(tmp_path / "ref", tmp_path / "cand")
    assert [(finding.kind, finding.op) for finding in result.findings] == [("kernel", "compare_tests::smooth")], result


def test_runs_that_drift_apart_say_so(tmp_path):
    def chaotic(low):
        model = nn.Sequential(nn.Linear(16, 64), nn.Tanh(), nn.Linear(64, 16))
        optimizer = torch.optim.Adam(model.parameters(), lr=0.3)
        for _ in range(150):
            x = torch.randn(32, 16)
            with torch.autocast("cpu", enabled=low):
                output = model(x)
            (output - x.sin()).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()

    result = opscope.compare(*record_both(tmp_path, chaotic))
    assert (result.findings, "drifted so far apart" in " ".join(result.warnings)) == ([], True), result


@pytest.mark.parametrize("precision", ["bf16", "fp16 scaler"])
def test_few_rows_of_a_healthy_run_are_above_expected(precision, recorded, tmp_path):
    def share_above(switches):
        opscope.compare(recorded(""), recorded(switches), output=tmp_path / "rows.csv")
        rows = [row for row in csv.DictReader((tmp_path / "rows.csv").read_text().splitlines()) if row["error"]]
        return sum(row["status"] == "above expected" for row in rows) / len(rows)

    assert share_above(precision) < 0.02
    assert share_above(f"relu {precision}") > 0.05


def test_a_rerun_is_bit_identical(recorded):
    assert cli("compare", recorded(""), recorded(" ")).stdout.startswith("The runs are bit-identical.")
    assert opscope.compare(recorded(""), recorded(" "), exact=True).verdict == "identical"


def test_exact_finds_a_difference_that_is_within_rounding(recorded):
    assert opscope.compare(recorded(""), recorded("gelu_by_hand")).verdict == "within_rounding"
    (finding,) = opscope.compare(recorded(""), recorded("gelu_by_hand"), exact=True).findings
    assert (finding.step, finding.module) == (0, "blocks.1")
    assert "torch.erf" in finding.stack[0].source


def test_unrelated_programs_get_no_verdict(recorded, run):
    with opscope.record(run):
        torch.ones(3).cumsum(0)
    assert cli("compare", recorded(""), run, expect=2).stdout.startswith("No verdict")


def test_the_report_and_its_json(recorded):
    runs = recorded(""), recorded("eps fp16 scaler")
    text = cli("compare", *runs, expect=1).stdout
    assert text.splitlines()[0].endswith(
        f"variants.py:{lines_for('eps')[0]}, step 0 (forward), in blocks.1.norm1 (Norm)"
    )
    assert "argument other: 1e-05 in the reference; 1e-06 in the candidate" in text
    assert "Loss scale taken out: 1024." in text
    (finding,) = strict_json(cli("compare", *runs, "--json", expect=1).stdout)["findings"]
    assert finding["differences"] == [{"what": "argument other", "reference": "1e-05", "candidate": "1e-06"}]
    assert "positive" in cli("compare", *runs, "--loss-scale", "0", expect=2).stderr
    assert opscope.compare(recorded(""), recorded("fp16 scaler"), loss_scale=4).verdict == "diverges"
