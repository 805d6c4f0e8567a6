"""The learning rate is far too high. The weights grow but stay finite until the squared error overflows."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 1)
opt = torch.optim.SGD(model.parameters(), lr=1e6)
x, y = torch.randn(16, 4), torch.randn(16, 1)
losses = []
for _ in range(9):
    prediction = model(x)
    loss = F.mse_loss(prediction, y)  # culprit: forward, step 4, divergence
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isfinite(v) for v in losses] == [True] * 4 + [False] * 5
assert not model.weight.isfinite().all()
