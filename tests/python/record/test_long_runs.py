"""Sampled steps, the summary of every step, and bounds on disk and memory."""

import csv
import subprocess

import pytest
import torch
from support import cli, recorded_ops, strict_json, write_script
from torch import nn
from warm import warm_python

import opscope


def train(run, count, poisoned_step=None, **options):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)), nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    losses = []
    with opscope.record(run, **options):
        for step in range(count):
            optimizer.zero_grad()
            loss = (model(torch.randn(8, 4)).square().mean() - 100 * (step == poisoned_step)).sqrt()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    return model, losses


def summaries(run, *options):
    return strict_json(cli("show", run, "--summary", "--json", *options).stdout)["steps"]


def test_sampled_steps_are_those_of_a_whole_recording(tmp_path):
    train(tmp_path / "whole", 11)
    train(tmp_path / "sampled", 11, every=4, steps="1:")
    ops = recorded_ops(tmp_path / "sampled", "--op", "addmm")
    assert sorted({op["step"] for op in ops}) == [1, 5, 9]
    expected = [op for op in recorded_ops(tmp_path / "whole", "--op", "addmm") if op["step"] in (1, 5, 9)]
    for ours, theirs in zip(ops, expected, strict=True):
        assert [tensor["statistics"] for tensor in ours["inputs"]] == [
            tensor["statistics"] for tensor in theirs["inputs"]
        ]
    assert opscope.diagnose(tmp_path / "sampled").findings == []


def test_a_nan_between_samples_is_reported_with_its_step(run):
    train(run, 9, poisoned_step=6, every=100)
    finding = opscope.diagnose(run).findings[0]
    assert (finding.step, finding.cause, finding.details["damage"]["kind"]) == (6, "not_recorded", "loss")
    assert "--steps" in finding.details["remedy"]
    assert "input" not in opscope.diagnose(run).text()


def test_every_step_has_a_summary(run):
    model, losses = train(run, 7, every=3)
    steps = summaries(run)
    assert [step["loss"] for step in steps] == pytest.approx(losses)
    assert [bool(step["modules"]) for step in steps] == [True, False, False] * 2 + [True]
    for name, module, found in zip("01", model, steps[-1]["modules"], strict=True):
        weights = list(module.parameters())
        norms = [nn.utils.get_total_norm(tensors).item() for tensors in ([one.grad for one in weights], weights)]
        assert (found["module"], [found["gradient_norm"], found["parameter_norm"]]) == (name, pytest.approx(norms))
    rows = list(csv.DictReader(cli("show", run, "--summary", "--csv", "--steps", 6).stdout.splitlines()))
    assert [row["module"] for row in rows] == ["", "0", "1"]
    assert len(cli("show", run, "--summary", "--limit", 2).stdout.splitlines()) == 3
    assert "no summary" in cli("show", run, "--summary", "--rank", 1, expect=2).stderr


def test_the_summary_thins_out_rather_than_outgrow_its_room(run):
    train(run, 3000, every=1000, max_size="100kB")
    numbers = [step["step"] for step in summaries(run)]
    assert numbers[:50] == list(range(50)) and numbers[-1] > 2700
    assert (run / "rank-0" / "summary.ops").stat().st_size <= 100_000 / 8


@pytest.mark.parametrize("every", [0, -1, 1.5])
def test_every_takes_a_positive_whole_number(run, every):
    with pytest.raises(opscope.Error, match="from 1 up"):
        train(run, 1, every=every)


LONG = """\
import os, pathlib, sys, torch, opscope
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
with opscope.record(sys.argv[1], max_size="20MB") as run:
    for step in range(20_000):
        optimizer.zero_grad()
        (model(torch.randn(8, 4)).square().mean() + 1 - 100 * (step == 19_999)).sqrt().backward()
        optimizer.step()
        if step % 1000 == 999:
            pages = int(pathlib.Path("/proc/self/statm").read_text().split()[1])
            print(sum(file.stat().st_size for file in run.rglob("*.*")), pages * os.sysconf("SC_PAGE_SIZE"))
"""


def test_20000_steps_stay_within_their_size_with_flat_memory_and_the_last_is_diagnosed(run, tmp_path):
    done = subprocess.run(
        [warm_python(), write_script(tmp_path, LONG), run], capture_output=True, text=True, check=True
    )
    sizes, residents = zip(*(map(int, line.split()) for line in done.stdout.splitlines()), strict=True)
    assert 10e6 < max(sizes) <= 20e6
    assert max(residents[-5:]) - max(residents[2:7]) < 2e6
    (finding,) = opscope.diagnose(run).findings
    assert (finding.step, finding.op) == (19_999, "aten::sqrt")
    assert len(summaries(run)) == 20_000
