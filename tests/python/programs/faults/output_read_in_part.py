"""A model returns one NaN row, and only another row passes through torch again."""

import torch
from torch import nn

torch.manual_seed(0)


class Normalised(nn.Linear):
    def forward(self, x):
        return super().forward(x / x.norm(dim=-1, keepdim=True))  # culprit: forward, step 0, division_by_zero


x = torch.randn(8, 4)
x[3] = 0
with torch.no_grad():
    output = Normalised(4, 4)(x)
results = output[0].sum().item(), output.tolist()
