"""Smoothed targets give the padding class a weight of zero, which then multiplies its masked log-probability."""

import math

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Embedding(9, 8), nn.Linear(8, 9))
opt = torch.optim.Adam(model.parameters(), lr=1e-2)
losses = []
for _ in range(2):
    tokens, labels = torch.randint(1, 9, (2, 6))
    logits = model(tokens)
    logits[:, 0] = -math.inf
    log_probs = logits.log_softmax(dim=1)
    smooth = torch.full((6, 9), 0.1 / 7).scatter_(1, labels[:, None], 0.9)
    smooth[:, 0] = 0.0
    weighted = smooth * log_probs  # culprit: forward, step 0, infinite_constant
    loss = -weighted.sum(dim=1).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert all(map(math.isnan, losses))
