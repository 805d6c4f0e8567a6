"""A logit of 7 is a probability of 0.9991, which bfloat16 holds as 1. Widening it afterwards is too late."""

import math

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(6, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.01)
losses = []
for step in range(2):
    prior = torch.full((12, 1), 7.0 if step == 1 else 0.0, dtype=torch.bfloat16)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        fake = (model(torch.randn(12, 6)) + prior).sigmoid()
    loss = -(1 - fake.float()).log().mean()  # culprit: forward, step 1, rounding
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isfinite(v) for v in losses] == [True, False]
