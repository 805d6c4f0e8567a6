"""A column of raw prices is cast to half precision before it is normalised, and one price is above 65504."""

import math

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.LayerNorm(4), nn.Linear(4, 1)).half()
opt = torch.optim.SGD(model.parameters(), lr=1e-2)
table = torch.rand(4, 6, 4) * 100
table[2, 5, 1] = 250_000.0
losses = []
for rows in table:
    compact = rows.half()  # culprit: forward, step 2, fp16_overflow
    loss = model(compact).float().square().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isfinite(v) for v in losses] == [True, True, False, False]
