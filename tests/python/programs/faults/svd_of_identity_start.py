"""A rotation is the orthogonal factor of a matrix that starts as the identity, with three equal singular values."""

import math

import torch
from torch import nn

torch.manual_seed(0)
matrix = nn.Parameter(torch.eye(3))
opt = torch.optim.SGD([matrix], lr=0.1)
losses = []
for _ in range(2):
    left, _, right = torch.linalg.svd(matrix.nan_to_num())  # culprit: backward, step 0, degenerate_spectrum
    loss = (torch.randn(8, 3) @ left @ right - torch.randn(8, 3)).square().mean() + matrix.square().sum()
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isfinite(v) for v in losses] == [True, False]
