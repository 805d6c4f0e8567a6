"""The phase of an almost silent frame is finite, but its gradient divides by a squared magnitude that underflows."""

import math

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(8, 6, bias=False)
opt = torch.optim.Adam(model.parameters(), lr=1e-3)
losses = []
for step in range(3):
    audio = torch.randn(5, 8)
    if step == 1:
        audio[4] *= 1e-20
    real, imaginary = model(audio).chunk(2, dim=1)
    phase = torch.atan2(imaginary, real)  # culprit: backward, step 1, singular_gradient
    loss = (1 - torch.cos(phase - torch.rand(5, 3))).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isfinite(v) for v in losses] == [True, True, False]
