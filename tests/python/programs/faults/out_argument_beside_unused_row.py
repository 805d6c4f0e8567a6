"""Two rows of one workspace are filled through out=, and both get a NaN. Only the row written first is trained on."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(3, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.05)
workspace = torch.zeros(2, 6)
losses = []
for step in range(3):
    returns = torch.rand(6)
    if step == 2:
        returns[4] = -3.0
    torch.log1p(returns, out=workspace[0])  # culprit: forward, step 2, out_of_domain
    torch.sqrt(returns, out=workspace[1])
    loss = F.mse_loss(model(torch.randn(6, 3)).squeeze(1), workspace[0])
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isnan(v) for v in losses] == [False, False, True]
assert workspace[1].isnan().any()
