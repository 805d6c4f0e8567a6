"""The loop checks its loss and leaves before backward."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 4)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(4):
    spread = model(torch.randn(1 if step == 2 else 8, 4)).var(dim=0)  # culprit: forward, step 2, single_sample
    loss = spread.mean()
    if not loss.isfinite():
        break
    loss.backward()
    opt.step()
