"""Generalised-mean pooling raises features to a fractional power, but GELU leaves some of them negative."""

import math

import torch
import torch.nn.functional as F
from torch import nn


class GeneralisedMean(nn.Module):
    def forward(self, maps):
        raised = maps.pow(2.5)  # culprit: forward, step 0, out_of_domain
        return raised.mean(dim=(2, 3)).pow(1 / 2.5)


torch.manual_seed(0)
model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.GELU(), GeneralisedMean(), nn.Linear(4, 2))
opt = torch.optim.RMSprop(model.parameters(), lr=1e-3)
losses = []
for _ in range(2):
    loss = F.cross_entropy(model(torch.randn(3, 1, 6, 6)), torch.randint(2, (3,)))
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert all(map(math.isnan, losses))
