"""A sweep builds models by the thousand."""

import torch
from support import cli, strict_json
from torch import nn

import opscope
from opscope import _labels


def train_once(model):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    model(torch.ones(2, 4)).sum().backward()
    optimizer.step()
    return model, optimizer


def test_the_work_for_a_model_does_not_grow_with_those_that_are_kept(run, monkeypatch):
    calls = []
    monkeypatch.setattr(_labels, "label", lambda *arguments: calls.append(None))
    with opscope.record(run):
        kept = [train_once(nn.Linear(4, 4)) for _ in range(200)]
    assert len(calls) < 100 * len(kept)


def test_the_state_of_an_early_model_is_named_among_many(run):
    models = [nn.Linear(4, 4) for _ in range(30)]
    with opscope.record(run):
        for model in models:
            model(torch.ones(2, 4))
        for model in models:
            train_once(model)
    state = strict_json(cli("show", run, "--facts").stdout)["processes"][0]["optimizer_state"]
    assert sorted(tensor["owner"] for tensor in state) == ["bias"] * 30 + ["weight"] * 30
