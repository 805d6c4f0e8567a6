"""Standardising a constant run of rewards stores NaN in a replay buffer. It is sampled three steps later."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 1)
opt = torch.optim.Adam(model.parameters(), lr=1e-2)
states, returns = torch.zeros(8, 5, 4), torch.zeros(8, 5)
losses = []
for step in range(5):
    rewards = torch.ones(5) if step == 1 else torch.randn(5)
    standard = (rewards - rewards.mean()) / rewards.std()  # culprit: forward, step 1, division_by_zero
    states[step + 3] = torch.randn(5, 4)
    returns[step + 3] = standard
    loss = F.mse_loss(model(states[step]).squeeze(1), returns[step])
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isnan(v) for v in losses] == [False, False, False, False, True]
