"""Forbidden transitions are -Inf in a parameter from its initialisation on."""

import torch
from torch import nn

torch.manual_seed(0)
transitions = nn.Parameter(torch.rand(4, 4).tril().log())
opt = torch.optim.Adam([transitions], lr=0.1)
for _ in range(4):
    loss = -transitions.log_softmax(1)[:, 0].mean()
    loss.backward()
    opt.step()
assert loss.isfinite()
