"""After training, a loss per class is printed with gradients still on, and one class has no samples."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 4)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    F.cross_entropy(model(torch.randn(8, 4)), torch.randint(3, (8,))).backward()
    opt.step()
labels = torch.randint(3, (8,))
losses = F.cross_entropy(model(torch.randn(8, 4)), labels, reduction="none")
by_class = [losses[labels == label].mean() for label in range(4)]
assert by_class[-1].isnan()
