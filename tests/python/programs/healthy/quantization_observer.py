"""A fake quantizer's range buffers start at +Inf and -inf, and its fused kernel replaces them on the first batch."""

import math

import torch
import torch.nn.functional as F
from torch import nn


class FakeQuantize(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("low", torch.tensor(math.inf))
        self.register_buffer("high", torch.tensor(-math.inf))
        self.register_buffer("scale", torch.ones(1))
        self.register_buffer("zero", torch.zeros(1, dtype=torch.int32))

    def forward(self, x):
        on = torch.ones(1, dtype=torch.long)
        return torch.fused_moving_avg_obs_fake_quant(
            x, on, on, self.low, self.high, self.scale, self.zero, 0.01, 0, 255, -1
        )


torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 6), FakeQuantize(), nn.Linear(6, 2))
assert model[1].low.isinf()
opt = torch.optim.SGD(model.parameters(), lr=0.05)
losses = []
for _ in range(3):
    loss = F.cross_entropy(model(torch.randn(5, 4)), torch.randint(2, (5,)))
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert model[1].low.isfinite()
assert all(map(math.isfinite, losses))
assert all(p.isfinite().all() for p in model.parameters())
