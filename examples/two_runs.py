"""Trains the same model before and after a rewrite of its norm. With --rewritten, the variance is the unbiased one."""

import sys

import torch
from torch import Tensor, nn


class Norm(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        variance = x.var(dim=-1, keepdim=True, correction=1 if "--rewritten" in sys.argv else 0)
        return (x - x.mean(dim=-1, keepdim=True)) / (variance + 1e-5).sqrt()


torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 32), Norm(), nn.GELU(), nn.Linear(32, 4))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
for step in range(4):
    x = torch.randn(32, 8)
    loss = nn.functional.cross_entropy(model(x), x[:, :4].argmax(dim=1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step}  loss {loss.item():.3f}")
