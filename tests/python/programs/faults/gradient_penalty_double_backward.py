"""The activation |x|^1.5 has a finite slope at zero but no finite curvature, which a gradient penalty needs."""

import math

import torch
from torch import nn

torch.manual_seed(0)
model = nn.ModuleList([nn.Linear(4, 8, bias=False), nn.Linear(8, 1)])
opt = torch.optim.Adam(model.parameters(), lr=1e-3)
losses = []
for step in range(3):
    samples = torch.randn(5, 4)
    if step == 1:
        samples[0] = 0.0
    size = model[0](samples.requires_grad_()).abs()
    hidden = size.pow(1.5)  # culprit: backward, step 1, singular_gradient
    score = model[1](hidden).sum()
    (slope,) = torch.autograd.grad(score, samples, create_graph=True)
    assert step == 2 or slope.isfinite().all()
    loss = score / 5 + 10 * (slope.square().sum(dim=1) - 1).square().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isnan(v) for v in losses] == [False, False, True]
