"""A hand-written backward for a product divides the result by each factor, and one factor is zero."""

import math

import torch
import torch.nn.functional as F
from torch import nn


class RowProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx, factors):
        product = factors.prod(dim=1, keepdim=True)
        ctx.save_for_backward(factors, product)
        return product

    @staticmethod
    def backward(ctx, upstream):
        factors, product = ctx.saved_tensors
        others = product / factors  # culprit: backward, step 1, division_by_zero
        return upstream * others


torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 3), nn.Sigmoid())
opt = torch.optim.SGD(model.parameters(), lr=0.1)
losses = []
for step in range(3):
    present = torch.ones(5, 3)
    present[2, 1] = float(step != 1)
    loss = F.mse_loss(RowProduct.apply(model(torch.randn(5, 4)) * present), torch.rand(5, 1))
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isnan(v) for v in losses] == [False, False, True]
