"""A float16 loss overflows under a hand-written loss scale, which backs off."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 4)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
scale = 2.0**20
for _ in range(10):
    loss = F.linear(torch.randn(8, 4).half(), model.weight.half()).square().mean()
    opt.zero_grad()
    (loss * scale).backward()
    if model.weight.grad.isfinite().all():
        model.weight.grad /= scale
        opt.step()
    else:
        scale /= 2
assert scale < 2.0**18
