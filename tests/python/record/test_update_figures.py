"""The learning rates and the sizes of updates in the summary, against those that the program had."""

import csv
import math
import statistics

import pytest
import torch
from support import cli, strict_json
from torch import nn

import opscope

# 32 signed sums give a norm with a standard deviation of an eighth, and this is four of those.
ESTIMATE = 0.5


def make_model(dtype=torch.float32):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(16, 64), nn.Linear(64, 64), nn.Linear(64, 4)).to(dtype)


def train(run, model, optimizers, count=4, after_step=lambda: None, **options):
    """Returns the norm of each layer's change in each step."""
    changes = []
    with opscope.record(run, **options):
        for _ in range(count):
            model.zero_grad()
            model(torch.randn(8, 16, dtype=model[0].weight.dtype)).square().mean().backward()
            # Lists of numbers, so that no op shows the recorder a parameter.
            before = [elements_of(layer) for layer in model]
            for optimizer in optimizers:
                optimizer.step()
            changes.append([math.dist(old, elements_of(layer)) for old, layer in zip(before, model, strict=True)])
            after_step()
    return changes


def elements_of(layer):
    return [number for row in [*layer.weight.tolist(), layer.bias.tolist()] for number in row]


def summaries(run):
    return strict_json(cli("show", run, "--summary", "--json").stdout)["steps"]


def updates(run):
    return [[layer["update_norm"] for layer in step["modules"]] for step in summaries(run)]


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        (torch.float32, {}),
        (torch.float32, {"foreach": True}),
        (torch.float32, {"fused": True}),
        (torch.float32, {"lr": 1e-6}),
        (torch.bfloat16, {}),
    ],
    ids=str,
)
def test_updates_are_estimated_without_bias(dtype, options, run):
    model = make_model(dtype)
    changes = train(run, model, [torch.optim.AdamW(model.parameters(), **options)], count=12)
    assert updates(run) == [pytest.approx(step, rel=ESTIMATE) for step in changes]
    ratios = (torch.tensor(updates(run)) / torch.tensor(changes)).flatten().tolist()
    assert statistics.mean(ratios) == pytest.approx(1, abs=0.1) and statistics.stdev(ratios) < 0.18
    assert [step["update_norm"] for step in summaries(run)] == pytest.approx([math.hypot(*one) for one in updates(run)])


@pytest.mark.parametrize(
    ("options", "recorded"), [({"every": 3}, [0, 3, 6]), ({"steps": "2:4"}, [2, 3]), ({"ops": ["addmm"]}, range(7))]
)
def test_an_update_is_one_steps_whatever_was_left_out(options, recorded, run):
    model = make_model()
    changes = train(run, model, [torch.optim.Adam(model.parameters())], count=7, **options)
    found = {step["step"]: layers for step, layers in zip(summaries(run), updates(run), strict=True) if layers}
    assert found == {step: pytest.approx(changes[step], rel=ESTIMATE) for step in recorded}
    assert [step["step"] for step in summaries(run) if step["learning_rates"]] == list(recorded)


def test_an_update_is_unknown_if_nothing_saw_the_parameter_before_it(run):
    model = make_model()
    train(run, model, [torch.optim.Adam(model.parameters())], every=3, ops=["mean"])
    assert updates(run)[3] == [None] * 3
    assert summaries(run)[3]["update_norm"] is None


def test_what_changes_between_updates_is_no_part_of_one(run):
    model = make_model()
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    train(run, model, [optimizer], after_step=model[1].reset_parameters)
    assert updates(run) == [[0, 0, 0]] * 4


def test_a_spoilt_update_is_nan(run):
    model = make_model()
    model[2].bias.register_hook(lambda gradient: gradient * math.nan)
    train(run, model, [torch.optim.SGD(model.parameters())], count=1)
    assert [size == "nan" for size in updates(run)[0]] == [False, False, True]


def test_two_optimizers_share_a_layer_and_each_has_its_rates(run):
    model = make_model()
    weights = torch.optim.SGD([{"params": [layer.weight], "lr": 2.0**-i} for i, layer in enumerate(model, 4)])
    biases = torch.optim.Adam([layer.bias for layer in model], lr=torch.tensor(2.0**-8))
    changes = train(run, model, [weights, biases], after_step=torch.optim.lr_scheduler.StepLR(weights, 1, 0.5).step)
    assert updates(run) == [pytest.approx(step, rel=ESTIMATE) for step in changes]
    rates = [[2.0 ** -(i + step) for i in (4, 5, 6)] + [2.0**-8] for step in range(4)]
    assert [step["learning_rates"] for step in summaries(run)] == rates

    whole, *layers = csv.DictReader(cli("show", run, "--summary", "--csv", "--steps", 1).stdout.splitlines())
    assert float(whole["learning_rate"]) == 2**-5
    assert [float(layer["update_norm"]) for layer in layers] == pytest.approx(updates(run)[1])
    line = cli("show", run, "--summary", "--steps", 1).stdout.splitlines()[1]
    assert line.split()[6:8] == ["0.03125", f"{float(whole['update_norm']):.3g}"]


def test_a_step_that_calls_its_base_counts_once(run):
    class Twice(torch.optim.SGD):
        def step(self):
            super().step()
            super().step()

    model = make_model()
    torch.optim.SGD(model.parameters())  # torch hooks the step of a class when it is first used
    changes = train(run, model, [Twice(model.parameters(), lr=0.25)], count=1)
    (step,) = summaries(run)
    norms = [nn.utils.get_total_norm([layer.weight.grad, layer.bias.grad]).item() for layer in model]
    assert [layer["gradient_norm"] for layer in step["modules"]] == pytest.approx(norms)
    assert (step["learning_rates"], updates(run)) == ([0.25], [pytest.approx(changes[0], rel=ESTIMATE)])
