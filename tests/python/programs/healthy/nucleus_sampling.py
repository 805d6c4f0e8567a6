"""Top-k and nucleus filters write -inf, and the logarithm of the filtered distribution makes more of it from data."""

import math

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Embedding(16, 8), nn.Linear(8, 16)).eval()
token, score = torch.tensor([1, 2]), torch.zeros(2, 1)
with torch.no_grad():
    for _ in range(4):
        logits = model(token) / 0.7
        logits[logits < logits.topk(6).values[:, -1:]] = -math.inf
        ranked, order = logits.sort(descending=True)
        mass = ranked.softmax(dim=1)
        probs = ranked.masked_fill(mass.cumsum(dim=1) - mass > 0.8, -math.inf).softmax(dim=1)
        choice = torch.multinomial(probs, 1)
        log_probs = probs.log()
        score += log_probs.gather(1, choice)
        token = order.gather(1, choice).squeeze(1)
assert log_probs.isneginf().any()
assert score.isfinite().all()
