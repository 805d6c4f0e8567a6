"""The program dies of something else between a logged NaN metric and backward."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 4)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(4):
    losses = model(torch.randn(8, 4)).square()
    loss = losses.mean()
    outliers = losses[losses > 100].mean().item()
    if step == 3:
        raise RuntimeError("the log server is gone")
    loss.backward()
    opt.step()
