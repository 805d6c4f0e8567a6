"""A difference of squares is negative by far more than rounding explains: a leg is longer than its hypotenuse."""

import math

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.01)
losses = []
for step in range(2):
    leg = model(torch.randn(16, 4)).tanh()
    hypotenuse = torch.rand(16, 1) + (0.0 if step == 1 else 1.0)
    other_leg = (hypotenuse.square() - leg.square()).sqrt()  # culprit: forward, step 1, out_of_domain
    loss = other_leg.mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isfinite(v) for v in losses] == [True, False]
