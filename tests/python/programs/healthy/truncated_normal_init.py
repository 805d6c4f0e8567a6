"""Initialising by the inverse CDF puts Inf into a parameter for a moment, until the clamp on the next line."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 2))
nn.init.trunc_normal_(model[2].weight, std=0.02)
with torch.no_grad():
    model[0].weight.uniform_(-1, 1).mul_(8).round_().div_(8).erfinv_()
    had_inf = bool(model[0].weight.isinf().any())
    model[0].weight.mul_(0.1).clamp_(-0.2, 0.2)
opt = torch.optim.AdamW(model.parameters(), lr=1e-2)
losses = []
for _ in range(3):
    loss = F.cross_entropy(model(torch.randn(5, 8)), torch.randint(2, (5,)))
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert had_inf
assert all(map(math.isfinite, losses))
assert all(p.isfinite().all() for p in model.parameters())
