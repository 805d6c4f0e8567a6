"""The deviation of a batch of one is NaN. It leaves torch as a Python float and returns as a divisor."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(3, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.05)
losses = []
for size in (4, 4, 1):
    targets = torch.randn(size)
    variance = (targets - targets.mean()).square().sum() / (size - 1)  # culprit: forward, step 2, division_by_zero
    deviation = math.sqrt(variance.item())
    error = F.l1_loss(model(torch.randn(size, 3)).squeeze(1), targets)
    loss = error / (deviation + 1e-6)
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isnan(v) for v in losses] == [False, False, True]
assert model.weight.isnan().all()
