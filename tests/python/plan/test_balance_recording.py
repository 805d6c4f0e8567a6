"""Balancing from what a recording measured."""

import json

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import opscope

WIDTH, ROWS, MB = 128, 64, 2**20


class Model(nn.Module):
    def __init__(self, inner_widths, recomputes=False):
        super().__init__()
        self.recomputes = recomputes
        self.embedding = nn.Embedding(500, WIDTH)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(WIDTH, inner, bias=False), nn.GELU(), nn.Linear(inner, WIDTH, bias=False))
            for inner in inner_widths
        )
        self.head = nn.Linear(WIDTH, 300, bias=False)

    def forward(self, tokens):
        x = self.embedding(tokens)
        for block in self.blocks:
            x = x + (checkpoint(block, x, use_reentrant=False) if self.recomputes else block(x))
        return self.head(x).logsumexp(-1).mean()


def record(run, model, steps=3, micro_batches=2, **options):
    optimizer = torch.optim.Adam(model.parameters())
    with opscope.record(run, **options):
        for _ in range(steps):
            for _ in range(micro_batches):
                model(torch.randint(500, (ROWS,))).backward()
            optimizer.step()
            optimizer.zero_grad()


def balance(run, memory=1000):
    return opscope.balance(run, stages=2, micro_batches=4, memory=memory)


@pytest.mark.parametrize("steps", [1, 3])
def test_a_recording_gives_each_kind_of_layer_its_memory(steps, run):
    record(run, Model([256] * 4 + [2048] * 2), steps)
    description = balance(run).render("description")
    head, narrow, wide, tail = json.loads(description)["layers_description"]
    assert [(kind["name"], kind["nb_layer"]) for kind in (narrow, wide)] == [
        ("blocks.0 to blocks.3", 4),
        ("blocks.4 to blocks.5", 2),
    ]
    # Adam keeps four floats for each weight.
    for kind, weights in ((head, 500), (narrow, 2 * 256), (wide, 2 * 2048), (tail, 300)):
        assert kind["memory_parameter"] * MB == pytest.approx(16 * WIDTH * weights, abs=8)
    for kind, inner in ((narrow, 256), (wide, 2048)):
        assert kind["memory_activation"] * MB == 4 * ROWS * (2 * inner + WIDTH)
        assert kind["memory_recompute"] * MB == 4 * ROWS * WIDTH
        assert min(kind["time"], kind["backward_time"]) > 0
    assert balance(description).to_dict() == balance(run).to_dict()


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (Model([8, 8], recomputes=True), {}, "without activation checkpointing"),
        (Model([]), {}, "no numbered layers"),
        (Model([8, 8]), {"ops": "mm"}, "only some of its ops"),
        (Model([8, 8]).to("meta"), {}, "did not run on the CPU"),
    ],
)
def test_a_recording_that_cannot_tell_is_refused(model, options, message, run):
    record(run, model, **options)
    with pytest.raises(opscope.Error, match=message):
        balance(run)
