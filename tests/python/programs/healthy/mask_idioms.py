"""One attention layer is trained under five spellings of the same causal mask."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(6, 18)
opt = torch.optim.AdamW(model.parameters(), lr=1e-2)
visible = torch.ones(5, 5).tril()
masks = [
    torch.zeros(5, 5).masked_fill_(visible == 0, -math.inf),
    visible.log(),
    1 - 1 / visible,
    torch.from_numpy(np.triu(np.full((5, 5), -np.inf, dtype=np.float32), k=1)),
    nn.Transformer.generate_square_subsequent_mask(5),
]
losses = []
for mask in masks:
    x = torch.randn(2, 5, 6)
    query, key, value = model(x).chunk(3, dim=2)
    by_hand = (query @ key.mT + mask).softmax(dim=2) @ value
    loss = F.mse_loss(by_hand + F.scaled_dot_product_attention(query, key, value, attn_mask=mask), x)
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
assert all(mask.isneginf().any() for mask in masks)
assert all(map(math.isfinite, losses))
assert all(p.isfinite().all() for p in model.parameters())
