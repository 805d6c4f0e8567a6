"""Distances come from |a|^2 + |b|^2 - 2ab. Clamping the negative ones to 0 saves the root, but not its slope."""

import math

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(10, 24)
opt = torch.optim.SGD(model.parameters(), lr=0.01)
losses = []
for _ in range(2):
    points = model(torch.randn(20, 10))
    lengths = points.square().sum(dim=1)
    squared = lengths[:, None] + lengths[None] - 2 * points @ points.T
    distances = torch.maximum(squared, torch.zeros(())).sqrt()  # culprit: backward, step 0, cancellation
    loss = (distances - 1).square().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isfinite(v) for v in losses] == [True, False]
