"""NumPy weighs the loss by the inverse share of positives, and one batch has none."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
losses = []
for positives in (3, 1, 0):
    with np.errstate(divide="ignore"):
        weight = float(np.divide(8, positives))
    labels = (torch.arange(8) < positives).float()
    plain = F.binary_cross_entropy_with_logits(model(torch.randn(8, 4)).squeeze(1), labels)
    loss = plain * weight  # culprit: forward, step 2, infinite_argument
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isfinite(v) for v in losses] == [True, True, False]
