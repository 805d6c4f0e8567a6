"""A pressure sensor reads about 101,325 Pa and barely moves, so E[x^2] - E[x]^2 is all rounding error."""

import math

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(16, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.01)
losses = []
for step in range(2):
    readings = torch.randn(32, 16) + (101325.0 if step == 1 else 0.0)
    mean = readings.mean(dim=0)
    variance = readings.square().mean(dim=0) - mean * mean
    spread = (variance + 1e-5).sqrt()  # culprit: forward, step 1, cancellation
    loss = model((readings - mean) / spread).square().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isfinite(v) for v in losses] == [True, False]
