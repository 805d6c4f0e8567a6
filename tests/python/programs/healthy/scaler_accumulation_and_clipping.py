"""Overflowed gradients are accumulated, unscaled and clipped into NaN before GradScaler throws the step away."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(6, 12), nn.LayerNorm(12), nn.Linear(12, 1))
opt = torch.optim.Adam(model.parameters(), lr=1e-2, foreach=True)
scaler = torch.amp.GradScaler("cpu", init_scale=2.0**20, backoff_factor=0.25)
losses, norms = [], []
for _ in range(7):
    for _ in range(2):
        with torch.autocast("cpu", dtype=torch.float16):
            loss = F.mse_loss(model(torch.randn(4, 6)), torch.randn(4, 1)) / 2
        scaler.scale(loss).backward()
        losses.append(loss.item())
    scaler.unscale_(opt)
    norms.append(nn.utils.clip_grad_norm_(model.parameters(), 0.5).item())
    scaler.step(opt)
    scaler.update()
    opt.zero_grad(set_to_none=False)
assert not math.isfinite(norms[0]) and math.isfinite(norms[-1])
assert all(map(math.isfinite, losses))
assert all(p.isfinite().all() for p in model.parameters())
