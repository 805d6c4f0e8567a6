"""Deterministic mode fills torch.empty with NaN. Weights are initialised and cache rows written before any use."""

import math

import torch
from torch import nn

torch.manual_seed(0)
was_deterministic = torch.are_deterministic_algorithms_enabled()
try:
    torch.use_deterministic_algorithms(True)
    model = nn.Linear(4, 4, device="meta").to_empty(device="cpu")
    cache = torch.empty(8, 4)
finally:
    torch.use_deterministic_algorithms(was_deterministic)
assert model.weight.isnan().all()
nn.init.orthogonal_(model.weight)
model.bias.data.zero_()
opt = torch.optim.SGD(model.parameters(), lr=0.05)
losses = []
for step in range(4):
    cache[step] = torch.randn(4)
    loss = model(cache[: step + 1]).square().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert cache[4:].isnan().all()
assert all(map(math.isfinite, losses))
assert all(p.isfinite().all() for p in model.parameters())
