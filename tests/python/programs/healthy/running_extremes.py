"""A streaming logsumexp starts its maximum at -inf, and the best loss so far starts at +Inf."""

import math

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 12)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
best = [torch.tensor(math.inf)]
losses = []
for _ in range(3):
    logits = model(torch.randn(5, 4))
    peak, total = torch.full((5,), -math.inf), torch.zeros(5)
    for block in logits.split(4, dim=1):
        higher = torch.maximum(peak, block.detach().amax(dim=1))
        total = total * (peak - higher).exp() + (block - higher[:, None]).exp().sum(dim=1)
        peak = higher
    loss = (peak + total.log() - logits[:, 0]).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
    best.append(torch.minimum(best[-1], loss.detach()))
assert [bool(v.isinf()) for v in best] == [True, False, False, False]
assert all(map(math.isfinite, losses))
assert all(p.isfinite().all() for p in model.parameters())
