"""The loss scale keeps growing into overflow and falling back, so skipped steps recur all through the run."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 2))
opt = torch.optim.SGD(model.parameters(), lr=1e-2)
scaler = torch.amp.GradScaler("cpu", init_scale=2.0**12, growth_factor=256.0, backoff_factor=1 / 256, growth_interval=2)
losses, skipped = [], []
for _ in range(9):
    with torch.autocast("cpu", dtype=torch.float16):
        loss = F.mse_loss(model(torch.randn(4, 5)), torch.randn(4, 2))
    opt.zero_grad()
    scaler.scale(loss).backward()
    before = scaler.get_scale()
    scaler.step(opt)
    scaler.update()
    skipped.append(scaler.get_scale() < before)
    losses.append(loss.item())
assert skipped == [False, False, True] * 3
assert all(map(math.isfinite, losses))
assert all(p.isfinite().all() for p in model.parameters())
