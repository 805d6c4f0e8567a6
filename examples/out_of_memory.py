"""A job that would run out of memory some hours in, since it keeps each step's logits for a metric."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 4000))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
predictions = []
for step in range(12):
    x = torch.randn(256, 8)
    logits = model(x)
    predictions.append(logits.detach().softmax(dim=1))
    loss = nn.functional.cross_entropy(logits, x.argmax(dim=1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step}  loss {loss.item():.3f}")
