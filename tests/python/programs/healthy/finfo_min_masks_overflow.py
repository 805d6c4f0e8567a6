"""Two masks filled with the dtype's minimum add up to -inf, but only at places that are hidden anyway."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(6, 12)
opt = torch.optim.SGD(model.parameters(), lr=0.05)
lowest = torch.finfo(torch.float32).min
losses = []
for _ in range(3):
    x = torch.randn(3, 5, 6)
    padding = (torch.arange(5) >= torch.randint(1, 5, (3, 1, 1))) * lowest
    query, key = model(x).chunk(2, dim=2)
    scores = query @ key.mT + torch.full((5, 5), lowest).triu(1) + padding
    loss = F.mse_loss(scores.softmax(dim=2) @ x, x)
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert scores.isneginf().any()
assert all(map(math.isfinite, losses))
assert all(p.isfinite().all() for p in model.parameters())
