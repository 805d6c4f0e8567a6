"""A square-root decay runs past its end, and NumPy gives the optimizer a learning rate of NaN."""

import math

import numpy as np
import torch
from torch import nn


def decay(step):
    with np.errstate(invalid="ignore"):
        return float(np.sqrt(1 - step / 2.5))


torch.manual_seed(0)
model = nn.Linear(4, 2)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
schedule = torch.optim.lr_scheduler.LambdaLR(opt, decay)
losses = []
for _ in range(5):
    loss = model(torch.randn(6, 4)).square().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()  # culprit: optimizer, step 3, nan_argument
    schedule.step()
    losses.append(loss.item())
assert [math.isnan(v) for v in losses] == [False, False, False, False, True]
