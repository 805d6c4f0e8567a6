"""Advice from a float32 run, held against what float16 then really does."""

import pytest
import torch
from support import cli, line_in, strict_json, this_line
from torch import nn

import opscope


def gradients(loss_scale=None):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(32, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 8))
    with torch.autocast("cpu", torch.float16, enabled=loss_scale is not None):
        output = model(torch.randn(128, 32))
    (output.float().square().mean() * 1e-3 * (loss_scale or 1)).backward()
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()]) / (loss_scale or 1)


def test_the_safe_loss_scales_are_those_that_work(run):
    with opscope.record(run):
        exact = gradients()
    outlook = opscope.precision(run).to_dict()["autocast"]
    lowest, highest = outlook["lowest_scale"]["scale"], outlook["highest_scale"]["scale"]

    def error(scale):
        return (gradients(scale) - exact).norm() / exact.norm()

    assert 1 < lowest < highest
    assert max(error(lowest), error(highest)) < 0.01
    assert error(lowest / 64) > 0.02
    assert not error(highest * 2).isfinite()
    assert f"Loss scales from {lowest:.0f} to 2**" in cli("precision", run).stdout


LINE = this_line()


def hazardous():
    x = torch.linspace(1, 20, 64).reshape(8, 8)
    big = (x * 30) @ (x * 30)
    (big + 1).sqrt()
    x.exp().log()
    (x @ x * 1e-11).neg()
    x.masked_fill(x > 9, torch.finfo(x.dtype).min).softmax(-1)


def test_hazards_are_named_where_they_are_born_and_by_what_autocast_does(run):
    with opscope.record(run):
        hazardous()
    advice = strict_json(cli("precision", run, "--json").stdout)

    def places(way, kind):
        return [(hazard["op"], line_in(hazard["stack"], __file__) - LINE) for hazard in advice[way][kind]]

    assert places("autocast", "overflows") == [("aten::mm", 5)]
    assert places("half", "overflows") == [("aten::mm", 5), ("aten::exp", 7)]
    assert places("autocast", "underflows") == places("half", "underflows") == [("aten::mul.Tensor", 8)]
    assert advice["autocast"]["lowest_scale"] is None
    assert "big = (x * 30) @ (x * 30)" in opscope.precision(run).text()


def test_a_gradient_that_only_cancels_sets_no_bound(tmp_path):
    bounds = []
    for bias in (False, True):
        torch.manual_seed(0)
        x, weights = torch.randn(64, 16), torch.randn(64, 16)
        model = nn.Sequential(nn.Linear(16, 16, bias=bias), nn.BatchNorm1d(16))
        with opscope.record(tmp_path / str(bias)) as run:
            (model(x) * weights).mean().backward()
        bounds.append(opscope.precision(run).to_dict()["half"]["lowest_scale"]["scale"])
    assert bounds[0] == bounds[1]


def test_runs_that_give_nothing_to_go_by(tmp_path):
    with opscope.record(tmp_path / "integers"):
        torch.arange(4).sum()
    with pytest.raises(opscope.Error, match="no statistics of a floating-point tensor"):
        opscope.precision(tmp_path / "integers")
    with opscope.record(tmp_path / "half"):
        gradients(1024)
    assert "uses float16 already" in opscope.precision(tmp_path / "half").text()
