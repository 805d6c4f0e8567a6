"""An Inf diagonal keeps each point from being its own nearest neighbour."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(5, 3)
opt = torch.optim.Adam(model.parameters(), lr=1e-2)
losses = []
for _ in range(3):
    points = F.normalize(model(torch.randn(7, 5)), dim=1)
    distances = torch.cdist(points, points) + torch.diag(torch.full((7,), math.inf))
    loss = -distances.min(dim=1).values.log().mean() + distances.reciprocal().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert distances.isposinf().any()
assert all(map(math.isfinite, losses))
assert all(p.isfinite().all() for p in model.parameters())
