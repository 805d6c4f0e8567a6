"""The charts of the learning rate, and of each layer's gradients and updates."""

import math
import re

import pytest
import torch
from playwright.sync_api import expect
from report_support import data_of, records, report_of, train
from torch import nn

import opscope


class Weights(nn.Sequential):
    def forward(self, factors):
        return torch.cat([layer.weight for layer in self]).flatten() @ factors


def train_weights(run, count, steps, factor_of, rate_of=lambda step, group: 0.5, groups=1):
    """Each layer is one weight, whose gradient is its factor. So a sketch gives its update exactly."""
    model = Weights(*(nn.Linear(1, 1, bias=False) for _ in range(count)))
    weights = list(model.parameters())
    optimizer = torch.optim.SGD([{"params": weights[group::groups]} for group in range(groups)])
    with opscope.record(run):
        for step in range(steps):
            for number, group in enumerate(optimizer.param_groups):
                group["lr"] = rate_of(step, number)
            optimizer.zero_grad()
            model(torch.tensor([factor_of(step, i) for i in range(count)])).backward()
            optimizer.step()
    return report_of(run)


def readout(page, chart):
    return page.locator(f'#steps svg[aria-label="{chart}"] + .readout')


def lines(page, chart):
    return page.locator(f'#steps svg[aria-label="{chart}"] path[fill="none"]')


def test_each_layer_and_each_different_rate_has_a_line(run, visit):
    page = visit(train_weights(run, 3, 4, lambda _, i: 10.0**i, lambda step, group: step / (4, 4, 8)[group], groups=3))
    expect(readout(page, "Learning rate")).to_have_text("Step 3: group 0 0.75, group 2 0.375")
    expect(readout(page, "Gradient norm by layer")).to_have_text("Step 3: from 1 in 0 to 100 in 2")
    expect(readout(page, "Update size by layer")).to_have_text("Step 3: from 0.75 in 0 to 37.5 in 2")
    expect(lines(page, "Update size by layer")).to_have_count(3)

    page.get_by_label("Layer", exact=True).select_option(label="1")
    expect(lines(page, "Update size by layer")).to_have_count(1)
    page.get_by_label("Update size by layer").press("ArrowLeft")
    expect(readout(page, "Update size by layer")).to_have_text("Step 2: 5 in 1")


def test_two_runs_show_both_rates(tmp_path, visit):
    for name, rate in (("reference", 0.5), ("candidate", 0.25)):
        train_weights(tmp_path / name, 2, 2, lambda *_: 1.0, lambda *_, rate=rate: rate)
    page = visit(report_of(tmp_path / "reference", tmp_path / "candidate"))
    expect(readout(page, "Learning rate")).to_have_text("Step 1: reference 0.5, candidate 0.25")
    expect(readout(page, "Update size by layer")).to_contain_text("0.25 in 0")


def test_a_spoilt_layer_gets_a_cross(run, visit):
    train(run, nan_step=2)
    page = visit(report_of(run))
    expect(readout(page, "Update size by layer")).to_contain_text("NaN")
    expect(page.get_by_label("Update size by layer").locator(".crosses").first).to_have_attribute("d", re.compile("M"))


def test_many_layers_and_steps_keep_a_small_layers_spike(run):
    def factor_of(step, i):
        return 1000.0 if i == 199 else 50.0 if (step, i) == (77, 4) else 1 + math.sin(step) / 2

    process = data_of(train_weights(run, 200, 150, factor_of))["processes"][0]
    layers = process["steps"]["layers"]
    names, steps = [process["texts"][name] for name in layers["names"]], records(layers["steps"])
    assert (len(names), len(steps)) == (128, 125)
    assert "Of 200 layers" in layers["note"] and "Of 150 steps" in layers["note"]
    (spike,) = [step for step in steps if step["step"] == 77]
    assert (spike["gradient_norms"][names.index("4")], spike["update_norms"][names.index("4")]) == pytest.approx(
        (50, 25)
    )


def test_training_without_an_optimizer_says_what_is_missing(run, visit):
    weight = nn.Parameter(torch.ones(2))
    with opscope.record(run):
        weight.sum().backward()
    text = visit(report_of(run)).inner_text("#steps")
    assert "None was recorded" in text and "when an optimizer steps" in text
