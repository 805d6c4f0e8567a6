"""With eps=0, fused AdamW divides zero by zero for the embedding rows that the batch did not use."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Embedding(10, 4), nn.Linear(4, 2))
opt = torch.optim.AdamW(model.parameters(), lr=1e-2, eps=0.0, fused=True)
losses = []
for tokens in ([0, 1, 2], [2, 1, 0], [1, 7, 2]):
    loss = F.cross_entropy(model(torch.tensor(tokens)), torch.randint(2, (3,)))
    opt.zero_grad()
    loss.backward()
    opt.step()  # culprit: optimizer, step 0, zero_gradient
    losses.append(loss.item())
assert [math.isnan(v) for v in losses] == [False, False, True]
