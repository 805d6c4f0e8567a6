"""A hand-written sigmoid overflows on raw data, and 1 / Inf gives exactly the zero that was meant."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
losses = []
for _ in range(3):
    raised = torch.exp(-torch.randn(8, 4) * 200)
    loss = F.mse_loss(model(1 / (1 + raised)), torch.rand(8, 1))
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
    assert raised.isinf().any()
assert all(map(math.isfinite, losses))
assert all(p.isfinite().all() for p in model.parameters())
