"""The report as a file: the commands that write it, its figures, and its size."""

import shutil

import pytest
import torch
from report_support import data_of, records, report_of, train
from support import cli

import opscope


def test_is_named_after_the_run_and_replaces_only_a_report(run, tmp_path):
    train(run)
    for _ in range(2):
        assert "wrote run.html" in cli("report", f"{run}/", cwd=tmp_path).stderr
    file = tmp_path / "run.html"
    file.write_text("mine")
    assert "--force" in cli("report", run, "-o", file, expect=2).stderr
    with pytest.raises(opscope.Error, match="overwrite=True"):
        opscope.report(run, output=file)
    assert file.read_text() == "mine"
    cli("report", run, "-o", file, "--force")
    assert file.read_text() == opscope.report(run).html
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run", "run.html"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "-o", "report.pdf"], "must end in .html"),
        (["run", "-o", "absent/report.html"], "No such file"),
        (["absent"], "absent"),
        (["run", "--step", "9"], "no op of step 9"),
        (["run", "--rank", "3"], "no rank 3"),
        (["run", "--exact"], "need two runs"),
    ],
)
def test_refusals(run, tmp_path, arguments, message):
    train(run)
    assert message in cli("report", *arguments, cwd=tmp_path, expect=2).stderr
    assert list(tmp_path.iterdir()) == [run]


def test_compare_writes_the_same_report_and_answers_as_ever(run, tmp_path):
    other, file = tmp_path / "other", tmp_path / "compared.html"
    train(run)
    train(other, eps=1e-2)
    assert cli("compare", run, other, "-o", file, expect=1).stdout == cli("compare", run, other, expect=1).stdout
    assert file.read_text() == report_of(run, other).read_text()
    file.unlink()
    assert opscope.compare(run, other, output=file).verdict == "diverges"
    assert file.read_text() == opscope.report(run, other).html


@pytest.mark.parametrize("is_scaled", [False, True])
def test_loss_and_gradient_norm_are_the_programs(run, is_scaled):
    expected = train(run, scaler=torch.amp.GradScaler("cpu", growth_interval=2, enabled=is_scaled))
    steps = records(data_of(report_of(run))["processes"][0]["steps"]["own"])
    assert [(step["loss"], step["gradient_norm"]) for step in steps] == [pytest.approx(e, rel=1e-4) for e in expected]


def test_micro_batches_add_up(run):
    weight = torch.nn.Parameter(torch.ones(4))
    optimizer = torch.optim.SGD([weight])
    with opscope.record(run):
        for factor in (1, 2):
            (factor * weight).sum().backward()
        optimizer.step()
    steps = records(data_of(report_of(run))["processes"][0]["steps"]["own"])
    assert steps == [{"step": 0, "loss": 12, "gradient_norm": 6}]


def test_a_long_run_keeps_its_spike_and_its_culprit(run, visit):
    weight = torch.nn.Parameter(torch.ones(1))
    optimizer = torch.optim.SGD([weight], lr=0)
    with opscope.record(run):
        for step in range(5000):
            optimizer.zero_grad()
            (weight * {1234: 1e6, 4321: -1}.get(step, 1)).sqrt().sum().backward()
            optimizer.step()
    file = report_of(run)
    steps = records(data_of(file)["processes"][0]["steps"]["own"])
    assert len(steps) < 4000
    assert {"step": 1234, "loss": 1000, "gradient_norm": 500} in steps
    page = visit(file)
    assert "Of 5,000 steps" in page.inner_text("#steps")
    assert "This page holds 24,000 of" in page.inner_text("#ops")
    assert page.inner_text("#ops tr.flagged").split()[1:4] == ["4321", "forward", "sqrt"]


def test_long_names_do_not_make_it_large(run):
    model = torch.nn.Sequential()
    for index in range(6000):
        model.add_module(f"{index}{'<' * 280}", torch.nn.Tanh())
    with opscope.record(run):
        model(torch.ones(1))
    file = report_of(run)
    assert file.stat().st_size < 10e6
    assert "This page holds" in data_of(file)["processes"][0]["ops"]["note"]


def test_of_many_ranks_those_with_findings_are_kept(run, monkeypatch):
    for rank in range(18):
        monkeypatch.setenv("RANK", str(rank))
        train(run, steps=2, nan_step=1 if rank == 17 else None)
    data = data_of(report_of(run))
    assert [process["rank"] for process in data["processes"]] == [17, *range(15)]
    assert "all 18 processes" in data["about"]["notes"][0]
    assert [process["rank"] for process in data_of(report_of(run, "--rank", 16))["processes"]][:2] == [16, 17]


def test_a_rank_that_cannot_be_read_is_named(run):
    train(run)
    shutil.copytree(run / "rank-0", run / "rank-1")
    (run / "rank-1" / "index.ops").write_bytes(b"garbage" * 100)
    data = data_of(report_of(run))
    assert data["verdicts"][0]["status"] == "unsure"
    assert data["processes"][0]["name"] == "rank 0"
    assert "rank-1" in data["verdicts"][0]["text"]
