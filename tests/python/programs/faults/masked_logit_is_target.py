"""A banned token turns up as a label. The loss is +Inf, though no NaN is ever made and the weights survive."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Embedding(12, 8), nn.Linear(8, 12))
opt = torch.optim.Adam(model.parameters(), lr=1e-2)
banned = torch.arange(12) >= 10
losses = []
for step in range(4):
    tokens, labels = torch.randint(10, (2, 7))
    if step == 2:
        labels[3] = 11
    logits = model(tokens).masked_fill(banned, -math.inf)
    loss = F.cross_entropy(logits, labels)  # culprit: forward, step 2, masked_target
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [v == math.inf for v in losses] == [False, False, True, False]
assert all(p.isfinite().all() for p in model.parameters())
