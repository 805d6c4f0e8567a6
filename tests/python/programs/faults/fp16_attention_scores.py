"""Scores are scaled only after the half-precision product, which overflows. A -inf mask is added afterwards."""

import math

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(16, 48)
opt = torch.optim.SGD(model.parameters(), lr=1e-3)
future = torch.ones(5, 5, dtype=torch.bool).triu(1)
losses = []
for outlier in (1.0, 400.0):
    with torch.autocast("cpu", dtype=torch.float16):
        query, key, value = model(torch.randn(2, 5, 16) * outlier).chunk(3, dim=2)
        scores = query @ key.mT  # culprit: forward, step 1, fp16_overflow
        weights = (scores / 4).masked_fill(future, -math.inf).softmax(dim=2)
        loss = (weights @ value).float().square().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isnan(v) for v in losses] == [False, True]
