"""What the programs of this folder share.

Each is a function. One that takes `faulty` is healthy without it, and has a comment on the line to blame with the
answer's level, kind, cause and first step. These marks are model-labelled. One that takes nothing is healthy.
"""

import torch
from torch import nn
from torch.nn import functional as F


def network(*middle):
    return nn.Sequential(nn.Linear(6, 24), *(middle or [nn.Tanh()]), nn.Linear(24, 3))


def batch(size=16):
    x = torch.randn(size, 6)
    return x, x[:, :3].argmax(1)


def loss_of(model):
    x, y = batch()
    return F.cross_entropy(model(x), y)


def update(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def train(model, optimizer=None, steps=12):
    optimizer = optimizer or torch.optim.Adam(model.parameters(), lr=1e-2)
    for _ in range(steps):
        update(optimizer, loss_of(model))
