"""L-BFGS runs a closure many times inside each step, on logits that have one class masked out."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(3, 4)
opt = torch.optim.LBFGS(model.parameters(), max_iter=4, line_search_fn="strong_wolfe")
x, labels = torch.randn(20, 3), torch.randint(3, (20,))
retired = torch.tensor([0.0, 0.0, 0.0, -math.inf])
losses = []


def closure():
    opt.zero_grad()
    loss = F.cross_entropy(model(x) + retired, labels)
    loss.backward()
    losses.append(loss.item())
    return loss


for _ in range(2):
    opt.step(closure)
assert (model(x) + retired).isneginf().any()
assert losses[-1] < losses[0]
assert all(map(math.isfinite, losses))
assert all(p.isfinite().all() for p in model.parameters())
