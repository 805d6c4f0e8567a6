"""GradScaler backs off with a fused optimizer, whose kernel is handed the overflowed gradients and ignores them."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(6, 12), nn.GELU(), nn.Linear(12, 3))
opt = torch.optim.AdamW(model.parameters(), lr=1e-2, fused=True)
scaler = torch.amp.GradScaler("cpu", init_scale=2.0**20)
losses, overflowed = [], []
for _ in range(8):
    with torch.autocast("cpu", dtype=torch.float16):
        loss = F.cross_entropy(model(torch.randn(4, 6)), torch.randint(3, (4,)))
    opt.zero_grad()
    scaler.scale(loss).backward()
    overflowed.append(not all(p.grad.isfinite().all() for p in model.parameters()))
    scaler.step(opt)
    scaler.update()
    losses.append(loss.item())
assert overflowed[0] and not overflowed[-1]
assert all(map(math.isfinite, losses))
assert all(p.isfinite().all() for p in model.parameters())
