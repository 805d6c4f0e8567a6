"""Hand-written descent divides each gradient by its norm, and a layer that starts at zero makes one gradient zero."""

import math

import torch
import torch.nn.functional as F

torch.manual_seed(0)
down = torch.randn(6, 2, requires_grad=True)
up = torch.zeros(2, 3, requires_grad=True)
losses = []
for _ in range(3):
    loss = F.mse_loss(torch.randn(8, 6) @ down @ up, torch.randn(8, 3))
    loss.backward()
    with torch.no_grad():
        for weight in (down, up):
            direction = weight.grad / weight.grad.norm()  # culprit: optimizer, step 0, zero_gradient
            weight -= 0.1 * direction
            weight.grad = None
    losses.append(loss.item())
assert [math.isnan(v) for v in losses] == [False, True, True]
