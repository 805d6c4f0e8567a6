"""One huge but finite gradient overflows Adam's second moment. Loss and weights stay finite; learning stops."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(3, 2)
opt = torch.optim.Adam(model.parameters(), lr=1e-2, foreach=True)
losses = []
for step in range(4):
    x = torch.randn(6, 3)
    if step == 2:
        x[0, 1] = 1e25
    loss = F.l1_loss(model(x), torch.randn(6, 2))
    opt.zero_grad()
    loss.backward()
    opt.step()  # culprit: optimizer, step 2, overflow
    losses.append(loss.item())
assert all(map(math.isfinite, losses))
assert all(p.isfinite().all() for p in model.parameters())
assert opt.state[model.weight]["exp_avg_sq"].isinf().any()
