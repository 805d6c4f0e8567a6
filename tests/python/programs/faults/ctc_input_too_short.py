"""An utterance has fewer frames than its transcript has letters, so no alignment exists."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(5, 7), nn.LogSoftmax(dim=2))
opt = torch.optim.Adam(model.parameters(), lr=1e-2)
letters = torch.tensor([4, 4])
losses = []
for shortest in (10, 9, 3, 10):
    log_probs = model(torch.randn(12, 2, 5))
    text, frames = torch.randint(1, 7, (2, 4)), torch.tensor([12, shortest])
    loss = F.ctc_loss(log_probs, text, frames, letters)  # culprit: forward, step 2, impossible_alignment
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isfinite(v) for v in losses] == [True, True, False, False]
assert model[0].weight.isnan().any()
