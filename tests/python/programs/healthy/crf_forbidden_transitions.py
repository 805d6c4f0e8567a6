"""A CRF keeps -inf in a parameter to forbid some transitions. Those entries stay -inf and the others learn."""

import math

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(5, 3)
transitions = nn.Parameter(torch.randn(3, 3))
with torch.no_grad():
    transitions[0, 2] = -math.inf
opt = torch.optim.Adam([*model.parameters(), transitions], lr=1e-2)
tags = torch.tensor([0, 1, 2, 2, 0])
losses = []
for _ in range(3):
    emissions = model(torch.randn(5, 5))
    alpha = emissions[0] + torch.tensor([0.0, 0.0, -math.inf])
    for emission in emissions[1:]:
        alpha = (alpha[:, None] + transitions).logsumexp(dim=0) + emission
    gold = emissions[torch.arange(5), tags].sum() + transitions[tags[:-1], tags[1:]].sum()
    loss = alpha.logsumexp(dim=0) - gold
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert transitions.isneginf().sum() == 1
assert transitions.isfinite().sum() == 8
assert all(map(math.isfinite, losses))
assert all(p.isfinite().all() for p in model.parameters())
