"""Box sizes are turned into logarithms in place, through a slice, and one box has no width."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(6, 4)
opt = torch.optim.SGD(model.parameters(), lr=0.05)
losses = []
for step in range(3):
    boxes = torch.rand(5, 4) + 0.1
    if step == 1:
        boxes[3, 2] = 0.0
    boxes[:, 2:].log_()  # culprit: forward, step 1, log_of_zero
    boxes[:, :2].sub_(0.5)
    loss = F.mse_loss(model(torch.randn(5, 6)), boxes)
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isfinite(v) for v in losses] == [True, False, False]
