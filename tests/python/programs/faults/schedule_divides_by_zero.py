"""A diffusion schedule starts at no noise, so its first signal-to-noise weight is infinite."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 4)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
signal = (1 - torch.linspace(0, 0.02, 10)).cumprod(0)
weights = signal / (1 - signal)  # culprit: forward, step 0, division_by_zero
for step in range(4):
    loss = (model(torch.randn(8, 4)).square().mean(1) * weights[torch.full((8,), 3 - step)]).mean()
    loss.backward()
    opt.step()
