"""Batches without labels are skipped, and the last one happens to be such."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 4)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(6):
    loss = F.cross_entropy(model(torch.randn(8, 4)), torch.full((8,), -100 if step % 3 == 2 else 1))
    if loss.isnan():
        continue
    loss.backward()
    opt.step()
assert loss.isnan()
