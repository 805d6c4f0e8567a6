"""An empty document embeds as the zero vector, which is then divided by its own length."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.EmbeddingBag(30, 8, mode="sum", padding_idx=0)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
losses = []
for step in range(3):
    words = torch.randint(1, 30, (6, 4))
    if step == 1:
        words[3] = 0
    vectors = model(words)
    length = vectors.norm(dim=1, keepdim=True)
    unit = vectors / length  # culprit: forward, step 1, division_by_zero
    loss = F.cross_entropy(unit[:3] @ unit[3:].T / 0.2, torch.arange(3))
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isfinite(v) for v in losses] == [True, False, False]
