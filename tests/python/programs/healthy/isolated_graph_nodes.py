"""A node without neighbours has an inverse root degree of Inf, which is zeroed by index before it is used."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 3)
opt = torch.optim.Adam(model.parameters(), lr=1e-2)
losses = []
for _ in range(3):
    edges = (torch.rand(6, 6) < 0.5).float()
    edges[5] = 0.0
    weight = edges.sum(dim=1).pow(-0.5)
    assert weight.isinf().any()
    weight[weight.isinf()] = 0.0
    loss = F.cross_entropy((weight[:, None] * edges * weight) @ model(torch.randn(6, 4)), torch.randint(3, (6,)))
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert all(map(math.isfinite, losses))
assert all(p.isfinite().all() for p in model.parameters())
