"""A hand-written softmax does not subtract the row maximum. Its input holds a harmless -inf mask all along."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.ModuleDict({"query": nn.Linear(8, 8), "key": nn.Linear(8, 8)})
opt = torch.optim.AdamW(model.parameters(), lr=1e-3)
mask = torch.full((6, 6), -math.inf).triu(1)
losses = []
for loudness in (1.0, 2.0, 40.0):
    x = torch.randn(2, 6, 8) * loudness
    scores = model["query"](x) @ model["key"](x).mT + mask
    raised = scores.exp()  # culprit: forward, step 2, overflow
    weights = raised / (raised.sum(-1, keepdim=True) + 1e-9)
    loss = F.mse_loss(weights @ x, x.roll(1, 1))
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isnan(v) for v in losses] == [False, False, True]
