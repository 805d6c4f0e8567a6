"""The 1 in log(1 - y) is a label, which would be 1 in any type."""

import math

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(6, 1).bfloat16()
opt = torch.optim.SGD(model.parameters(), lr=0.01)
losses = []
for _ in range(1):
    labels = (torch.rand(12, 1) > 0.5).bfloat16()
    guess = model(torch.randn(12, 6).bfloat16()).sigmoid()
    loss = -(guess * (1 - labels).log()).mean()  # culprit: forward, step 0, log_of_zero
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isfinite(v) for v in losses] == [False]
