"""Fully masked rows make softmax NaN in both passes; masked_fill and nan_to_num stop it in each direction."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 8)
opt = torch.optim.Adam(model.parameters(), lr=1e-2)
hidden = torch.ones(5, 5, dtype=torch.bool).triu()
losses = []
for step in range(4):
    x = torch.randn(2, 5, 4)
    query, key = model(x).chunk(2, dim=2)
    weights = (query @ key.mT).masked_fill(hidden, -math.inf).softmax(dim=2)
    repaired = weights.nan_to_num() if step % 2 else weights.masked_fill(hidden, 0.0)
    loss = F.mse_loss(repaired @ x, x)
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
    assert weights.isnan().any()
assert all(map(math.isfinite, losses))
assert all(p.isfinite().all() for p in model.parameters())
