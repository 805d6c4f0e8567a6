"""An auxiliary loss is NaN whenever a batch has no label for it, and is then left out of the total."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(5, 4)
auxiliary_loss = nn.CrossEntropyLoss(ignore_index=-1)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
losses, dropped = [], 0
for labels in ([0, -1, 2], [-1, -1, -1], [1, 1, -1], [-1, -1, -1]):
    output = model(torch.randn(3, 5))
    loss = F.mse_loss(output[:, 0], torch.randn(3))
    extra = auxiliary_loss(output[:, 1:], torch.tensor(labels))
    if extra.isnan():
        dropped += 1
    else:
        loss = loss + 0.3 * extra
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert dropped == 2
assert all(map(math.isfinite, losses))
assert all(p.isfinite().all() for p in model.parameters())
