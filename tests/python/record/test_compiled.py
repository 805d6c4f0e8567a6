"""Regions that inductor compiles."""

import contextlib

import pytest
import torch
from support import line_in, recorded_ops, this_line
from torch import nn

import opscope


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.norm, self.second = nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Linear(8, 2)

    def forward(self, x, offset):
        hidden = self.norm(self.first(x))
        hidden = hidden.masked_fill(torch.arange(8) > 5, float("-inf")).softmax(-1)
        return self.second((hidden + offset).sqrt())


ROOT_LINE = this_line() - 3


def train(run, compiles=True, spoil=lambda step, x, offset: (x, offset), **options):
    torch.manual_seed(0)
    model = Model()
    forward = torch.compile(model) if compiles else model
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with opscope.record(run, **options) if run else contextlib.nullcontext():
        for step in range(3):
            optimizer.zero_grad()
            forward(*spoil(step, torch.randn(16, 8), torch.ones(8))).square().mean().backward()
            optimizer.step()
    return model.state_dict()


def test_a_region_is_one_op_and_changes_nothing(run):
    torch._dynamo.reset()
    torch._dynamo.utils.counters.clear()
    recorded = train(run)
    torch.testing.assert_close(recorded, train(None), rtol=0, atol=0)
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == 1
    assert not torch._dynamo.utils.counters["graph_break"]

    ops = recorded_ops(run)
    regions = [op for op in ops if op["op"] == "compiled::region"]
    assert [(op["step"], op["phase"]) for op in regions] == [
        (step, phase) for step in range(3) for phase in ("forward", "backward")
    ]
    assert not [op for op in ops if "mm" in op["op"] or any(tensor["special"] for tensor in op["outputs"])]
    assert all(tensor["statistics"] for op in regions for tensor in op["inputs"] + op["outputs"])
    written = {tensor["name"].rpartition(".")[2] for tensor in regions[2]["outputs"] if tensor["name"]}
    assert written == {"running_mean", "running_var", "num_batches_tracked"}
    assert opscope.diagnose(run).findings == []


def test_a_nan_is_traced_through_a_region(run):
    line = this_line() + 1
    train(run, spoil=lambda step, x, offset: (x.log() if step == 1 else x, offset))
    (finding,) = opscope.diagnose(run).findings
    assert (finding.op, finding.step, line_in(finding.details["stack"], __file__)) == ("aten::log", 1, line)
    assert "compiled::region" in [hop["op"] for hop in finding.details["path"]]


def test_a_nan_is_traced_into_a_region_and_eager_finds_its_line(tmp_path):
    for eager in (False, True):
        train(tmp_path / str(eager), spoil=lambda step, x, offset: (x, offset - step), eager=eager)
    compiled, eager = (opscope.diagnose(tmp_path / name).findings[0] for name in ("False", "True"))
    assert (compiled.cause, compiled.step, compiled.phase) == ("compiled_region", 1, "backward")
    assert (eager.cause, eager.step, line_in(eager.details["stack"], __file__)) == ("singular_gradient", 1, ROOT_LINE)
    train(tmp_path / "after")
    assert recorded_ops(tmp_path / "after", "--op", "region")


def test_eager_is_compared_with_compiled_at_its_borders(tmp_path):
    train(tmp_path / "eager", compiles=False)
    train(tmp_path / "compiled")
    comparison = opscope.compare(tmp_path / "eager", tmp_path / "compiled")
    assert comparison.verdict == "within_rounding", comparison

    # This is traced into the region, and so stands for a wrong kernel.
    torch._dynamo.reset()
    with pytest.MonkeyPatch.context() as patch:
        forward = Model.forward
        patch.setattr(Model, "forward", lambda self, x, offset: forward(self, x, offset * 1.01))
        train(tmp_path / "wrong")
    torch._dynamo.reset()
    comparison = opscope.compare(tmp_path / "eager", tmp_path / "wrong")
    assert [(finding.op, finding.step) for finding in comparison.findings] == [("compiled::region", 0)], comparison
