"""A loader thread rescales each image to [0, 1] and meets a blank one. The main thread takes the damage."""

import math
import threading

import torch
import torch.nn.functional as F
from torch import nn


def prepare(step, batches):
    images = torch.rand(4, 9)
    if step == 2:
        images[0] = 0.5
    low, high = images.aminmax(dim=1, keepdim=True)
    batches.append((images - low) / (high - low))  # culprit: forward, step 1, division_by_zero


torch.manual_seed(0)
model = nn.Linear(9, 2)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
losses, batches = [], []
for step in range(4):
    loader = threading.Thread(target=prepare, args=(step, batches))
    loader.start()
    loader.join()
    loss = F.cross_entropy(model(batches.pop()), torch.randint(2, (4,)))
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert [math.isnan(v) for v in losses] == [False, False, True, True]
