"""A root at zero puts NaN into the weight gradient, which the loop cleans in place before every update."""

import math

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 3)
opt = torch.optim.Adam(model.parameters(), lr=1e-2)
losses, cleaned = [], 0
for _ in range(3):
    gated = model(torch.randn(6, 4)).square() * torch.tensor([1.0, 0.0, 1.0])
    loss = gated.sqrt().mean()
    opt.zero_grad()
    loss.backward()
    for p in model.parameters():
        cleaned += int(p.grad.isnan().sum())
        torch.nan_to_num(p.grad, nan=0.0, posinf=1e4, neginf=-1e4, out=p.grad)
    opt.step()
    losses.append(loss.item())
assert cleaned > 0
assert all(map(math.isfinite, losses))
assert all(p.isfinite().all() for p in model.parameters())
