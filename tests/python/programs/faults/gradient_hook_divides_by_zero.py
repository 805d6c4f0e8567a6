"""A hook gives every example's gradient unit length, including that of an example whose weight is zero."""

import math

import torch
import torch.nn.functional as F
from torch import nn


def equalise(gradient):
    length = gradient.norm(dim=1, keepdim=True)
    return gradient / length  # culprit: backward, step 1, division_by_zero


torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 6), nn.Linear(6, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.01)
losses = []
for weights in ([1.0, 1.0, 2.0], [1.0, 0.0, 2.0], [1.0, 1.0, 1.0]):
    hidden = model[0](torch.randn(3, 4))
    hidden.register_hook(equalise)
    each = F.cross_entropy(model[1](hidden), torch.randint(3, (3,)), reduction="none")
    loss = (each * torch.tensor(weights)).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isnan(v) for v in losses] == [False, False, True]
