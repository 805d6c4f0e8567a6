"""A transformer of 3.2 billion parameters. Start it only with `opscope run --dry-run`, which needs no memory for it."""

import torch
from torch import nn

WIDTH, LENGTH = 4096, 2048

model = nn.Sequential(*(nn.TransformerEncoderLayer(WIDTH, 32, 4 * WIDTH, 0.0, batch_first=True) for _ in range(16)))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
for _ in range(1000):
    loss = model(torch.randn(4, LENGTH, WIDTH)).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
