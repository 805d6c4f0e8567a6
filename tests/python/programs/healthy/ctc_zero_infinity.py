"""One transcript cannot be aligned to its frames, and zero_infinity drops it from the loss and the gradient."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 6)
opt = torch.optim.Adam(model.parameters(), lr=1e-2)
frames, letters = torch.tensor([10, 2]), torch.tensor([3, 3])
losses = []
for _ in range(3):
    log_probs, text = model(torch.randn(10, 2, 4)).log_softmax(dim=2), torch.randint(1, 6, (2, 3))
    loss = F.ctc_loss(log_probs, text, frames, letters, zero_infinity=True)
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert F.ctc_loss(log_probs.detach(), text, frames, letters, reduction="none")[1].isinf()
assert all(map(math.isfinite, losses))
assert all(p.isfinite().all() for p in model.parameters())
