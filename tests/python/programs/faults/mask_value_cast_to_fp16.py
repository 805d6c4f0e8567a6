"""A mask of -1e9 would leave an empty row finite, but it does not survive the cast to half precision."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 5).half()
opt = torch.optim.SGD(model.parameters(), lr=0.01)
losses = []
for lengths in ([5, 5, 5], [5, 0, 5]):
    padding = torch.arange(5) >= torch.tensor(lengths)[:, None]
    scores = model(torch.randn(3, 4).half()).float().masked_fill(padding, -1e9)
    compact = scores.half()  # culprit: forward, step 1, mask_overflow
    loss = F.mse_loss(compact.softmax(dim=1).float(), torch.rand(3, 5))
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isnan(v) for v in losses] == [False, True]
