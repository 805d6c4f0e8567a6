"""One ratio in a table is Inf. It is data and not a mask, so its arrival is to blame and not the layer norm."""

import math

import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
table = np.random.default_rng(0).normal(size=(4, 6, 5)).astype(np.float32)
table[2, 3, 1] = np.inf
model = nn.Sequential(nn.Linear(5, 8), nn.LayerNorm(8), nn.Linear(8, 1))
opt = torch.optim.Adam(model.parameters(), lr=1e-2)
losses = []
for rows in table:
    prediction = model(torch.from_numpy(rows))  # culprit: input, step 2, bad_input
    loss = prediction.square().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isfinite(v) for v in losses] == [True, True, False, False]
