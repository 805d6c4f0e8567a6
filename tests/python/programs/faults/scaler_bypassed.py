"""The optimizer is stepped directly, so an overflow that the scaler would skip spoils the weights."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 4)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
scaler = torch.amp.GradScaler("cpu", init_scale=2.0**24)
with torch.autocast("cpu", torch.float16):
    loss = model(torch.randn(8, 4)).float().square().mean()  # culprit: backward, step 0, scaler_bypassed
scaler.scale(loss).backward()
scaler.unscale_(opt)
opt.step()
scaler.update()
