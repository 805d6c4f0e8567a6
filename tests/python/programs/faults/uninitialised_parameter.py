"""A parameter from torch.empty is never initialised. Deterministic mode fills it with NaN, as stale memory may."""

import math

import torch
from torch import nn


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(4, 6)
        self.positions = nn.Parameter(torch.empty(5, 6))  # culprit: forward, step 0, uninitialized

    def forward(self, x):
        return self.project(x) + self.positions


torch.manual_seed(0)
was_deterministic = torch.are_deterministic_algorithms_enabled()
try:
    torch.use_deterministic_algorithms(True)
    model = Tagger()
finally:
    torch.use_deterministic_algorithms(was_deterministic)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
losses = []
for _ in range(2):
    loss = model(torch.randn(3, 5, 4)).square().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert all(map(math.isnan, losses))
