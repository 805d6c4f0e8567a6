"""Embeddings with sparse gradients are pooled by a maximum, with -inf at the padding."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Embedding(40, 5, sparse=True)
opt = torch.optim.SparseAdam(model.parameters(), lr=1e-2)
padding = torch.arange(4) >= torch.tensor([[4], [2], [1]])
losses = []
for _ in range(3):
    vectors = model(torch.randint(40, (3, 4))).masked_fill(padding[..., None], -math.inf)
    loss = F.cross_entropy(vectors.max(dim=1).values, torch.randint(5, (3,)))
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert model.weight.grad.is_sparse
assert vectors.isneginf().any()
assert all(map(math.isfinite, losses))
assert all(p.isfinite().all() for p in model.parameters())
