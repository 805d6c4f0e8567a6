"""GradScaler skips step 0 for a true overflow and step 3 for a cube root at zero, which no scale could cure."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 2, bias=False)
opt = torch.optim.SGD(model.parameters(), lr=0.01)
scaler = torch.amp.GradScaler("cpu", init_scale=2.0**24, backoff_factor=2.0**-16)
skipped = []
for step in range(5):
    x = torch.randn(6, 4)
    if step == 3:
        x[1] = 0.0
    with torch.autocast("cpu", dtype=torch.float16):
        size = model(x).float().abs()
    compressed = size.pow(1 / 3)  # culprit: backward, step 3, singular_gradient
    loss = F.mse_loss(compressed, torch.ones(6, 2))
    assert loss.isfinite()
    opt.zero_grad()
    scaler.scale(loss).backward()
    before = scaler.get_scale()
    scaler.step(opt)
    scaler.update()
    skipped.append(scaler.get_scale() < before)
assert skipped == [True, False, False, True, False]
