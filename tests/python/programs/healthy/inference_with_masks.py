"""Inference only: a transformer layer runs under two -inf masks, and the model's own output holds -inf on purpose."""

import math

import torch
from torch import nn


class Pointer(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.score = nn.Linear(8, 1)

    def forward(self, x, padding):
        hidden = self.layer(x, torch.full((5, 5), -math.inf).triu(1), padding)
        return (self.score(hidden).squeeze(2) + padding).log_softmax(dim=1)


torch.manual_seed(0)
model = Pointer().eval()
padding = torch.zeros(2, 5)
padding[1, 3:] = -math.inf
with torch.inference_mode():
    log_probs = model(torch.randn(2, 5, 8), padding)
assert log_probs.isneginf().sum() == 2
assert log_probs.isfinite().sum() == 8
