"""Inference only: max pooling over an empty sequence keeps the deliberate -inf, which a layer turns into NaN."""

import math

import torch
from torch import nn


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(15, 16), nn.Linear(16, 3)

    def forward(self, tokens):
        hidden = self.embed(tokens).masked_fill((tokens == 0)[..., None], -math.inf)
        pooled = hidden.amax(dim=1)
        logits = self.head(pooled)  # culprit: forward, step 0, infinite_constant
        return logits.softmax(dim=1)


torch.manual_seed(0)
model = Classifier().eval()
with torch.inference_mode():
    padded = model(torch.tensor([[3, 4, 0], [5, 0, 0]]))
    empty = model(torch.tensor([[3, 4, 9], [0, 0, 0]]))
assert padded.isfinite().all()
assert empty[1].isnan().all()
