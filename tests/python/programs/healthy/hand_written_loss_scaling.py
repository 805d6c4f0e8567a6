"""Dynamic loss scaling without GradScaler: the loop finds overflowed gradients itself and lowers the scale."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(5, 8), nn.SiLU(), nn.Linear(8, 2))
opt = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
scale, losses, applied = 2.0**22, [], []
for _ in range(6):
    with torch.autocast("cpu", dtype=torch.float16):
        loss = F.mse_loss(model(torch.randn(4, 5)), torch.randn(4, 2))
    opt.zero_grad()
    (loss * scale).backward()
    applied.append(all(p.grad.isfinite().all() for p in model.parameters()))
    if applied[-1]:
        for p in model.parameters():
            p.grad.div_(scale)
        opt.step()
    else:
        scale /= 16
    losses.append(loss.item())
assert not applied[0] and applied[-1]
assert all(map(math.isfinite, losses))
assert all(p.isfinite().all() for p in model.parameters())
