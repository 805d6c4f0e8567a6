"""An update is relative to its parameter's size. The bias starts at zero, and its gradient is sound."""

import math

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(8, 3)
nn.init.zeros_(model.bias)
losses = []
for _ in range(2):
    loss = (model(torch.randn(4, 8)) - 1).square().mean()
    model.zero_grad()
    loss.backward()
    with torch.no_grad():
        for weight in model.parameters():
            weight -= 0.1 * weight.grad / weight.norm()  # culprit: optimizer, step 0, division_by_zero
    losses.append(loss.item())
assert [math.isfinite(v) for v in losses] == [True, False]
