"""The run ends before GradScaler has come down far enough, so every step is skipped. A lower scale would cure it."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, 2))
opt = torch.optim.Adam(model.parameters(), lr=1e-2)
scaler = torch.amp.GradScaler("cpu")
losses = []
for _ in range(3):
    with torch.autocast("cpu", dtype=torch.float16):
        loss = F.mse_loss(model(torch.randn(4, 5)), torch.randn(4, 2) + 40)
    opt.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(opt)
    scaler.update()
    losses.append(loss.item())
assert scaler.get_scale() == 2.0**13
assert not opt.state
assert all(map(math.isfinite, losses))
assert all(p.isfinite().all() for p in model.parameters())
