"""A bad batch is skipped for its NaN loss, but batch norm has already stored it. Later only evaluation is NaN."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Linear(6, 1))
opt = torch.optim.SGD(model.parameters(), lr=0.05)
losses = []
for step in range(4):
    counts = torch.rand(8, 4) + 0.5
    if step == 1:
        counts[2, 0] = -1.0
    features = counts.sqrt()  # culprit: forward, step 1, out_of_domain
    loss = model(features).square().mean()
    opt.zero_grad()
    if loss.isfinite():
        loss.backward()
        losses.append(loss.item())
    opt.step()
model.eval()
with torch.no_grad():
    predictions = model(torch.rand(3, 4))
assert len(losses) == 3
assert all(p.isfinite().all() for p in model.parameters())
assert predictions.isnan().all()
