"""An assertion about shapes fails just after a NaN metric was dealt with."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 4)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
output = model(torch.randn(8, 4))
output.square().mean().backward()
opt.step()
overlap = torch.tensor([3.0, 0.0])
score = (overlap / overlap).nanmean().item()
assert len(output) == 7, "wrong batch size"
