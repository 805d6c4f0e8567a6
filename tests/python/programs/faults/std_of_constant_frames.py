"""Statistics pooling takes the root of a variance. One clip repeats a single frame, and the root's slope is Inf."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.ModuleDict({"frames": nn.Conv1d(5, 6, 1, bias=False), "speaker": nn.Linear(12, 3)})
opt = torch.optim.Adam(model.parameters(), lr=1e-2)
losses = []
for step in range(4):
    clips = torch.randn(4, 5, 8)
    if step == 2:
        clips[1] = 0.0
    hidden = model["frames"](clips)
    variance = hidden.var(dim=2)
    spread = variance.sqrt()  # culprit: backward, step 2, singular_gradient
    pooled = torch.cat([hidden.mean(dim=2), spread], dim=1)
    loss = F.cross_entropy(model["speaker"](pooled), torch.randint(3, (4,)))
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isfinite(v) for v in losses] == [True, True, True, False]
