"""Truncation leaves a batch with nothing but prompt, whose labels are all ignored."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Embedding(12, 8), nn.Linear(8, 12))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
losses = []
for prompt_length in (2, 4, 6, 3):
    tokens, labels = torch.randint(12, (2, 6))
    labels[:prompt_length] = -100
    loss = F.cross_entropy(model(tokens), labels)  # culprit: forward, step 2, no_labels
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isnan(v) for v in losses] == [False, False, True, False]
