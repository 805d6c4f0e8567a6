"""A torch.library operator computes softplus the naive way, and its exponential overflows."""

import math

import torch
import torch.nn.functional as F
from torch import nn


@torch.library.custom_op("fault_programs::naive_softplus", mutates_args=())
def naive_softplus(x: torch.Tensor) -> torch.Tensor:
    return torch.log1p(torch.exp(x))  # culprit: forward, step 1, overflow


def remember(ctx, inputs, output):
    ctx.save_for_backward(*inputs)


def slope(ctx, upstream):
    return upstream * ctx.saved_tensors[0].sigmoid()


naive_softplus.register_autograd(slope, setup_context=remember)
torch.manual_seed(0)
model = nn.Linear(4, 3)
opt = torch.optim.SGD(model.parameters(), lr=0.01)
losses = []
for spread in (1.0, 500.0, 1.0):
    rates = naive_softplus(model(torch.randn(6, 4) * spread))
    loss = F.mse_loss(rates, torch.rand(6, 3))
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isfinite(v) for v in losses] == [True, False, False]
