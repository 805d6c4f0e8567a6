"""Truncation removes a whole answer, and the per-example loss is divided by a token count of zero."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Embedding(20, 8), nn.Linear(8, 20))
opt = torch.optim.AdamW(model.parameters(), lr=1e-2)
losses = []
for prompt_lengths in ([2, 3, 4], [1, 8, 2], [3, 3, 3]):
    tokens = torch.randint(20, (3, 9))
    answer = (torch.arange(8) >= torch.tensor(prompt_lengths)[:, None]).float()
    per_token = F.cross_entropy(model(tokens[:, :-1]).mT, tokens[:, 1:], reduction="none")
    total, count = (per_token * answer).sum(dim=1), answer.sum(dim=1)
    per_example = total / count  # culprit: forward, step 1, division_by_zero
    loss = per_example.mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isfinite(v) for v in losses] == [True, False, False]
