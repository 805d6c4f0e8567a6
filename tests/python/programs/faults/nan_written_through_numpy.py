"""NumPy overwrites a finite tensor through shared memory, so no torch operator makes the NaN or brings it in."""

import math

import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.05)
losses = []
for step in range(3):
    batch = torch.rand(6, 4) - (0.5 if step == 1 else 0.0)
    shared = batch.numpy()
    with np.errstate(invalid="ignore"):
        np.sqrt(shared, out=shared)
    prediction = model(batch)  # culprit: input, step 1, bad_input
    loss = prediction.square().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isnan(v) for v in losses] == [False, True, True]
