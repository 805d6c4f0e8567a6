"""A router keeps each token's best two experts by setting the other logits to -inf."""

import math

import torch
import torch.nn.functional as F
from torch import nn


class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.router = nn.Linear(6, 4)
        self.experts = nn.ModuleList(nn.Linear(6, 6) for _ in range(4))

    def forward(self, x):
        logits = self.router(x)
        best, chosen = logits.topk(2, dim=1)
        kept = torch.full_like(logits, -math.inf).scatter(1, chosen, best)
        outputs = torch.stack([expert(x) for expert in self.experts], dim=2)
        return (outputs * kept.softmax(dim=1)[:, None]).sum(dim=2), kept


torch.manual_seed(0)
model = Mixture()
opt = torch.optim.Adam(model.parameters(), lr=1e-2)
losses = []
for _ in range(3):
    output, kept = model(torch.randn(8, 6))
    loss = F.mse_loss(output, torch.randn(8, 6)) + 1e-3 * kept.logsumexp(dim=1).square().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert kept.isneginf().any()
assert all(map(math.isfinite, losses))
assert all(p.isfinite().all() for p in model.parameters())
