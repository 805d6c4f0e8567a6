"""A model returns a NaN statistic beside its finite logits, and nothing reads it."""

import torch
from torch import nn

torch.manual_seed(0)


class Classifier(nn.Linear):
    def forward(self, x):
        logits = super().forward(x)
        return logits, logits.detach()[logits > 100].mean()


model = Classifier(4, 4)
model(torch.randn(8, 4))[0].sum().backward()
with torch.no_grad():
    logits, statistic = model(torch.randn(8, 4))
assert logits.isfinite().all()
