"""Every pixel's error fits in half precision, but their sum does not once the images get larger."""

import math

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(3, 3).half()
opt = torch.optim.SGD(model.parameters(), lr=1e-5)
losses = []
for side in (4, 8, 24):
    pixels = (torch.rand(side, side, 3) * 255).half()
    errors = (model(pixels) - pixels).abs()
    total = errors.sum()  # culprit: forward, step 2, fp16_overflow
    loss = total / errors.numel()
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isinf(v) for v in losses] == [False, False, True]
