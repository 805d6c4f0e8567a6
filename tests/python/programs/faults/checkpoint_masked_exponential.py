"""A checkpointed block exponentiates gaps before masking them. The hidden overflow comes back in the backward pass."""

import math

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint


def decay_mix(rates, values):
    clock = rates.cumsum(dim=0)
    decay = torch.exp(clock[None, :] - clock[:, None])  # culprit: forward, step 2, overflow
    return decay.tril() @ values


torch.manual_seed(0)
model = nn.Linear(4, 5)
opt = torch.optim.SGD(model.parameters(), lr=0.01)
losses = []
for length in (8, 16, 200, 8):
    hidden = model(torch.randn(length, 4))
    mixed = checkpoint(decay_mix, F.softplus(hidden[:, 0]), hidden[:, 1:], use_reentrant=False)
    loss = mixed.square().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isfinite(v) for v in losses] == [True, True, True, False]
