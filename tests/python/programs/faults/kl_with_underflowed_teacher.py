"""A sharpened teacher's probabilities underflow to zero. This -inf is an accident, so the logarithm is at fault."""

import math

import torch
from torch import nn

torch.manual_seed(0)
teacher, model = nn.Linear(6, 9), nn.Linear(6, 9)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
losses = []
for temperature in (1.0, 0.2, 0.002):
    x = torch.randn(5, 6)
    with torch.no_grad():
        wanted = (teacher(x) / temperature).softmax(dim=1)
        log_wanted = wanted.log()  # culprit: forward, step 2, log_of_zero
    gap = log_wanted - model(x).log_softmax(dim=1)
    loss = (wanted * gap).sum(dim=1).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isnan(v) for v in losses] == [False, False, True]
