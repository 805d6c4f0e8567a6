"""An adapter's second matrix starts at zero, so the first has a gradient of zeros, which Muon scales to norm 1."""

import math

import torch
from torch import nn


class Muon(torch.optim.Optimizer):
    def __init__(self, params):
        super().__init__(params, {"lr": 0.02})

    @torch.no_grad()
    def step(self):
        for weight in self.param_groups[0]["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            x = momentum.mul_(0.95).add_(weight.grad).bfloat16()
            x = x / x.norm()  # culprit: optimizer, step 0, zero_gradient
            for _ in range(3):
                x = 1.5 * x - 0.5 * x @ x.T @ x
            weight.sub_(x, alpha=0.02)


torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 2, bias=False), nn.Linear(2, 8, bias=False))
nn.init.zeros_(model[1].weight)
opt = Muon(model.parameters())
losses = []
for _ in range(2):
    loss = (model(torch.randn(4, 8)) - 1).square().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isfinite(v) for v in losses] == [True, False]
