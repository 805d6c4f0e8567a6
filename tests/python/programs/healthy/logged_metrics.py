"""A metric module returns 0/0 for a class that is never predicted, and perplexity overflows. Both are only logged."""

import math

import torch
import torch.nn.functional as F
from torch import nn


class Precision(nn.Module):
    def forward(self, predicted, labels):
        hits = torch.bincount(predicted[predicted == labels], minlength=8)
        return hits / torch.bincount(predicted, minlength=8)


torch.manual_seed(0)
model, precision = nn.Linear(4, 8), Precision()
opt = torch.optim.SGD(model.parameters(), lr=1e-4)
losses, log = [], []
for _ in range(3):
    logits, labels = model(torch.randn(6, 4) * 400), torch.randint(8, (6,))
    loss = F.cross_entropy(logits, labels)
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
    log.append((precision(logits.argmax(dim=1), labels).mean().item(), loss.exp().item()))
assert all(math.isnan(score) and math.isinf(perplexity) for score, perplexity in log)
assert all(map(math.isfinite, losses))
assert all(p.isfinite().all() for p in model.parameters())
