"""One micro-batch of three has zero error under a root. Accumulation and clipping spread its NaN to every weight."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.ModuleDict({"main": nn.Linear(4, 2, bias=False), "side": nn.Linear(4, 1)})
opt = torch.optim.AdamW(model.parameters(), lr=1e-2)
losses = []
for step in range(2):
    opt.zero_grad()
    for micro in range(3):
        x = torch.zeros(5, 4) if (step, micro) == (1, 1) else torch.randn(5, 4)
        squared = F.mse_loss(model["main"](x), x[:, :2])
        root = squared.sqrt()  # culprit: backward, step 1, singular_gradient
        loss = (root + model["side"](x).square().mean()) / 3
        loss.backward()
        losses.append(loss.item())
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    opt.step()
assert all(map(math.isfinite, losses))
assert all(p.isnan().all() for p in model.parameters())
