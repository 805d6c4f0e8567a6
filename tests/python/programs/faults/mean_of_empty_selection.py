"""One image has no positive anchor, so the box loss averages an empty tensor. Only the loss is NaN."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(10, 5)
opt = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
losses = []
for objects in (3, 1, 0, 2):
    positive = torch.arange(12) < objects
    output = model(torch.randn(12, 10))
    presence = F.binary_cross_entropy_with_logits(output[:, 0], positive.float())
    errors = (output[positive, 1:] - torch.rand(objects, 4)).abs()
    boxes = errors.mean()  # culprit: forward, step 2, empty_reduction
    loss = presence + boxes
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isnan(v) for v in losses] == [False, False, True, False]
