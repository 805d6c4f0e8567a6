"""The diagonal of a distance matrix is set to Inf on purpose. A term added later multiplies it by a 0/1 mask."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(7, 3)
opt = torch.optim.SGD(model.parameters(), lr=0.05)
groups = torch.arange(8) // 2
partners = ((groups[:, None] == groups) & ~torch.eye(8, dtype=torch.bool)).float()
losses = []
for step in range(3):
    points = model(torch.randn(8, 7))
    distances = torch.cdist(points, points).masked_fill(torch.eye(8, dtype=torch.bool), math.inf)
    loss = F.relu(1 - distances.min(dim=1).values).mean()
    if step >= 2:
        pull = distances * partners  # culprit: forward, step 2, infinite_constant
        loss = loss + pull.sum() / 8
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isnan(v) for v in losses] == [False, False, True]
