"""A term that starts after the warm-up is NaN, so the guard skips every batch from then on."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(8):
    output = model(torch.rand(8, 4))
    loss = (output - 1).square().mean()
    if step >= 3:
        loss = loss + 0.1 * (-output.var()).sqrt()  # culprit: forward, step 3, out_of_domain
    if not loss.isfinite():
        continue
    opt.zero_grad()
    loss.backward()
    opt.step()
