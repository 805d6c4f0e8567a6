"""Illegal actions get a logit of -inf, so the entropy bonus multiplies a zero probability by its logarithm."""

import math

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 5))
opt = torch.optim.Adam(model.parameters(), lr=1e-2)
losses = []
for step in range(3):
    illegal = torch.zeros(6, 5, dtype=torch.bool)
    illegal[2, 4] = step == 1
    logits = model(torch.randn(6, 4)).masked_fill(illegal, -math.inf)
    log_probs = logits.log_softmax(dim=1)
    probs = log_probs.exp()
    terms = probs * log_probs  # culprit: forward, step 1, infinite_constant
    loss = -(log_probs[:, 0] * torch.randn(6)).mean() + 0.01 * terms.sum(1).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isfinite(v) for v in losses] == [True, False, False]
