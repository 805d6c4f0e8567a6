"""Missing labels are NaN and are rightly dropped. The harm is a logarithm's NaN that shares a tensor with them."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 3)
opt = torch.optim.Adam(model.parameters(), lr=1e-2)
losses = []
for step in range(3):
    labels = torch.rand(6, 3) + 1
    labels[::2, 1] = math.nan
    if step == 2:
        labels[1, 0] = -999.0
    known = ~labels.isnan()
    scaled = labels.log()  # culprit: forward, step 2, out_of_domain
    loss = F.mse_loss(model(torch.randn(6, 4))[known], scaled[known])
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isnan(v) for v in losses] == [False, False, True]
