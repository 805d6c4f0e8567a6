"""A regression whose loss leaps once, at a sample that was stored in millimetres and not in metres."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
lengths = torch.rand(320, 8)
totals = lengths.sum(dim=1, keepdim=True)
lengths[203] *= 1000

model = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 1))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
for step, (x, y) in enumerate(DataLoader(TensorDataset(lengths, totals), batch_size=16)):
    loss = nn.functional.mse_loss(model(x), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step}  loss {loss.item():.3f}")
