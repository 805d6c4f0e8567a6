"""`compare` judges the ends of two runs first, and claims no more than it has seen."""

import pytest
import torch
from safety_support import MLP, answer, line_with, record
from samples import blocks_of
from support import cli, line_in, torchrun, write_script
from torch import nn

import opscope

CHAOTIC = {"steps": 120, "rate": 0.02}
SMALL = {"max_size": "1MB"}


def first_finding(reference, candidate, **options):
    result = opscope.compare(reference, candidate, **options)
    assert result.verdict == "diverges", result
    return result.findings[0]


def first_line(result):
    return result.text().splitlines()[0]


def test_drift_narrows_the_verdict(trained):
    result = opscope.compare(trained(**CHAOTIC), trained(**CHAOTIC, bf16=True))
    details = result.to_dict()
    assert (result.verdict, details["partial"]) == ("within_rounding", True), result
    (shown,) = blocks_of("docs/compare.md", "text")
    assert first_line(result) == shown.strip().replace("0-19", f"0-{details['drift_step'] - 1}")
    assert 0 < details["drift_step"] < 100
    assert details["largest"] is None or details["largest"]["step"] < details["drift_step"]


@pytest.mark.parametrize(("fault", "kind"), [("nan", "nonfinite"), ("shift", "computation"), ("crash", "crash")])
def test_a_fault_after_drift_is_found(fault, kind, trained):
    finding = first_finding(trained(**CHAOTIC), trained(**CHAOTIC, bf16=True, **{fault: 100}))
    assert (finding.step, finding.kind) == (100, kind)


@pytest.mark.parametrize("bf16", [False, True])
@pytest.mark.parametrize("recording", [SMALL, {"steps": ":2"}, {"steps": "50:52"}, {"every": 97}], ids=str)
def test_a_fault_in_steps_that_are_not_there_is_found_by_the_loss(recording, bf16, trained):
    reference = trained(recording, steps=400)
    finding = first_finding(reference, trained(recording, steps=400, shift=200, bf16=bf16))
    assert (finding.kind, finding.step) == ("not_recorded", 200)
    assert "--steps 198:201" in finding.details["explanation"]

    result = opscope.compare(reference, trained(recording, steps=400, bf16=bf16))
    assert (result.verdict, result.to_dict()["partial"]) == ("within_rounding" if bf16 else "identical", True), result
    assert "of the steps that were not recorded, only the losses are known" in first_line(result)


@pytest.mark.parametrize("fault", ["nan", "crash"])
@pytest.mark.parametrize("recording", [{}, {"steps": ":2"}], ids=str)
def test_a_nan_or_crash_of_either_run_is_found_though_the_other_is_shorter(fault, recording, trained):
    good, bad = trained(recording, steps=3), trained(recording, **{fault: 4})
    for runs, side in (((good, bad), "candidate"), ((bad, good), "reference")):
        finding = first_finding(*runs)
        assert (finding.step, finding.details["run"]) == (4, side)


def test_a_crash_is_told_with_its_line(trained):
    finding = first_finding(trained(), trained(crash=2))
    assert line_in(finding.details["stack"], MLP) == line_with(MLP, "the data ran out")
    assert finding.details["explanation"] == "Only the candidate raised RuntimeError: the data ran out"


@pytest.mark.parametrize(
    ("reference", "candidate", "words"),
    [
        ({"steps": 4}, {"steps": 6}, "in steps 0-3; one run has more steps"),
        ({"nan": 2}, {"nan": 2, "bf16": True}, "both have a harmful NaN or Inf in step 2"),
        ({"crash": 2}, {"crash": 2}, "in steps 0-1; both crash in step 2"),
        ({"recording": {"skip_ops": "relu"}}, {"recording": {"skip_ops": "relu"}}, "in what could be compared"),
    ],
)
def test_an_agreement_says_how_far_it_goes(reference, candidate, words, trained):
    result = opscope.compare(trained(**reference), trained(**candidate))
    assert (result.findings, result.to_dict()["partial"]) == ([], True), result
    assert words in first_line(result)


@pytest.mark.parametrize("fault", ["foreign_forward", "foreign_backward"])
@pytest.mark.parametrize("step", [0, 3])
def test_a_value_that_cannot_be_followed_excuses_nothing(fault, step, trained):
    reference = trained(foreign=True)
    assert opscope.compare(reference, trained(foreign=True)).verdict == "identical"
    assert first_finding(reference, trained(foreign=True, **{fault: step})).step == step


def test_a_result_is_compared_without_training(tmp_path):
    for factor in (1, 2):
        with opscope.record(tmp_path / str(factor)), torch.no_grad():
            torch.manual_seed(0)
            hidden = torch.empty(8, 8)
            hidden.numpy()[:] = torch.randn(8, 8).numpy() * factor
            nn.Linear(8, 8)(hidden)
    finding = first_finding(tmp_path / "1", tmp_path / "2")
    assert finding.details["consequences"][0]["what"] == "the model's output"


def test_a_loss_whose_terms_cancel_raises_no_alarm(tmp_path):
    for low in (False, True):
        with opscope.record(tmp_path / str(low)):
            torch.manual_seed(0)
            policy = nn.Linear(8, 1)
            for _ in range(3):
                with torch.autocast("cpu", enabled=low):
                    scores = policy(torch.randn(64, 8)).float()
                advantages = torch.randn(64, 1)
                ((scores - scores.detach()).exp() * (advantages - advantages.mean()).to(scores.dtype)).mean().backward()
    assert opscope.compare(tmp_path / "False", tmp_path / "True").verdict == "within_rounding"


def test_dry_runs_get_no_verdict(trained):
    runs = [trained({"dry_run": True}, steps=2) for _ in range(2)]
    assert cli("compare", *runs, expect=2).stdout.startswith("No verdict")


def test_errors_are_followed_from_one_pipeline_stage_to_the_next(tmp_path):
    source = """
        import sys, torch, torch.distributed as dist, opscope
        from torch.distributed.pipelining import PipelineStage, ScheduleGPipe
        dist.init_process_group("gloo")
        class Stage(torch.nn.Linear):
            def forward(self, x):
                y = super().forward(x)
                if dist.get_rank() == 0 and step >= 1:
                    y = y * 2 if fault == "doubled" else y.log() if fault == "nan" else y
                return y.tanh()
        for fault in ("none", "again", "doubled", "nan"):
            with opscope.record(f"{sys.argv[1]}/{fault}"):
                torch.manual_seed(0)
                model = Stage(5, 5)
                stage = PipelineStage(model, dist.get_rank(), 2, torch.device("cpu"))
                schedule = ScheduleGPipe(stage, 2, loss_fn=torch.nn.MSELoss())
                optimizer = torch.optim.SGD(model.parameters(), 0.1)
                for step in range(3):
                    x = torch.randn(8, 5)
                    schedule.step(x) if dist.get_rank() == 0 else schedule.step(target=x)
                    optimizer.step()
            dist.barrier()
        dist.destroy_process_group()
    """
    script = write_script(tmp_path, source)
    record(tmp_path / "outer", "--", *torchrun(2, script, tmp_path, warm=True))
    assert answer("compare", tmp_path / "none", tmp_path / "again", expect=0)["verdict"] == "identical"
    for fault in ("doubled", "nan"):
        finding = first_finding(tmp_path / "none", tmp_path / fault)
        assert (finding.rank, finding.step) == (0, 1)
        assert line_in(finding.details["stack"], script) == line_with(script, "y * 2")


def scatter_all(buffer, rows):
    return buffer.index_copy_(0, torch.arange(8), rows)


def scatter_in_halves(buffer, rows):
    for half in torch.arange(8).chunk(2):
        buffer[half] = rows[half]
    return buffer


def select_from_copy(buffer, rows):
    return torch.where(torch.ones(8, 8, dtype=torch.bool), rows.double(), buffer.double())


def scatter_half(buffer, rows):
    return buffer.index_copy_(0, torch.arange(4), rows[:4])


@pytest.mark.parametrize("fill", [scatter_all, scatter_in_halves, select_from_copy, scatter_half])
def test_exact_blames_uninitialised_memory_only_where_it_is_used(fill, tmp_path):
    for junk in (1, 2):
        with opscope.record(tmp_path / str(junk)):
            buffer = torch.empty(8, 8)
            buffer.numpy()[:] = junk
            fill(buffer, torch.ones(8, 8)).sum()
    result = opscope.compare(tmp_path / "1", tmp_path / "2", exact=True)
    expected = ("diverges", ["aten::sum"]) if fill is scatter_half else ("identical", [])
    assert (result.verdict, [finding.op for finding in result.findings]) == expected, result


@pytest.mark.parametrize("layers", [30, 45, 60])
def test_steps_that_have_lost_other_parts_raise_no_alarm(layers, tmp_path):
    for low in (False, True):
        with opscope.record(tmp_path / str(low), **SMALL):
            torch.manual_seed(0)
            branches = nn.ModuleList(nn.Linear(8, 8) for _ in range(layers))
            optimizer = torch.optim.Adam(branches.parameters())
            for _ in range(12):
                x = torch.randn(8, 8)
                with torch.autocast("cpu", enabled=low):
                    loss = sum(branch(x).float() for branch in branches).square().mean()
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
    result = opscope.compare(tmp_path / "False", tmp_path / "True")
    assert (result.verdict, result.to_dict()["partial"]) == ("within_rounding", True), result


def test_a_closure_that_skips_its_nan_batches_is_found_at_the_first(tmp_path):
    """Lightning trains like this."""

    def closure():
        loss = model(torch.randn(8, 4)).square().mean()
        if step >= onset:
            loss = loss * (-loss.detach()).log()
        optimizer.zero_grad()
        if loss.isfinite():
            loss.backward()

    for onset in (9, 3):
        with opscope.record(tmp_path / str(onset)):
            torch.manual_seed(0)
            model = nn.Linear(4, 4)
            optimizer = torch.optim.Adam(model.parameters(), 0.01)
            for step in range(8):  # noqa: B007
                optimizer.step(closure)
            with torch.no_grad():
                model(torch.ones(4)).sum().item()
    finding = first_finding(tmp_path / "9", tmp_path / "3")
    assert (finding.step, finding.stack[0].source) == (3, "loss = loss * (-loss.detach()).log()")
    assert [(finding.kind, finding.step) for finding in opscope.diagnose(tmp_path / "3").findings] == [("nan", 3)]
