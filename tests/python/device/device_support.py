"""A small model whose weights and data are the same on every device."""

import torch
from support import cli, recorded_ops, strict_json
from torch import nn


def model_and_batches(place, count=3):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))
    return model.to(place), torch.randn(count, 16, 8).to(place)


def plain_loss(model, batch):
    return model(batch).square().mean()


def train(model, batches, loss_of=plain_loss, foreach=False):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, foreach=foreach)
    for batch in batches:
        optimizer.zero_grad()
        loss_of(model, batch).backward()
        optimizer.step()


def summaries(run):
    return strict_json(cli("show", run, "--summary", "--json").stdout)["steps"]


def maxima(run, op):
    """Of each call's first result; None while it has no statistics."""
    return [(call["outputs"][0].get("statistics") or {}).get("max") for call in recorded_ops(run, "--op", op)]
