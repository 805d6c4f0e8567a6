"""An angular margin clamps its cosines to 1 - 1e-6, and bfloat16 rounds that bound to 1."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
centres = nn.Parameter(torch.randn(5, 16, dtype=torch.bfloat16))
opt = torch.optim.SGD([centres], lr=0.01)
losses = []
for step in range(2):
    labels = torch.arange(5)
    faces = centres.detach() + torch.randn_like(centres) * (0.02 if step == 1 else 1.0)
    cosines = (F.normalize(faces) @ F.normalize(centres).T).clamp(-1 + 1e-6, 1 - 1e-6)
    closeness = cosines.atanh()  # culprit: forward, step 1, rounding
    loss = F.cross_entropy(closeness, labels)
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isfinite(v) for v in losses] == [True, False]
