"""A temperature of zero makes the logits infinite. torch.multinomial raises before any loss or output exists."""

import math

import torch
from torch import nn


class Sampler(nn.Module):
    def __init__(self):
        super().__init__()
        self.scores = nn.Embedding(10, 10)

    def forward(self, token, temperature):
        logits = self.scores(token)
        logits[:, 0] = -math.inf
        sharpened = logits / temperature  # culprit: forward, step 0, division_by_zero
        return torch.multinomial(sharpened.softmax(dim=1), 1).squeeze(1)


torch.manual_seed(0)
model = Sampler()
token = torch.tensor([1, 2])
with torch.no_grad():
    for temperature in (1.0, 0.5, 0.0):
        token = model(token, temperature)
raise AssertionError("torch.multinomial should have raised RuntimeError")
