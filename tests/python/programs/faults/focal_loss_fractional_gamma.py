"""A focal loss with gamma below one meets a saturated prediction, where the power has no finite derivative."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(6, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.05)
losses = []
for step in range(4):
    features = torch.randn(10, 6) * (500.0 if step == 2 else 1.0)
    logits = model(features).squeeze(1)
    labels = (logits.detach() > 0).float()
    entropy = F.binary_cross_entropy_with_logits(logits, labels, reduction="none")
    miss = 1 - torch.exp(-entropy)
    focus = miss.pow(0.5)  # culprit: backward, step 2, singular_gradient
    loss = (focus * entropy).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isfinite(v) for v in losses] == [True, True, True, False]
