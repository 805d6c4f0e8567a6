"""A batch of one has an infinite label."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 4)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
for label in (1.0, 2.0, float("inf")):
    target = torch.tensor([label])  # culprit: input, step 2, bad_input
    F.mse_loss(model(torch.randn(1, 4))[:, 0], target).backward()
    opt.step()
