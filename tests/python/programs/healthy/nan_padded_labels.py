"""Series of unequal length are padded with NaN, which three different losses all keep away from the model."""

import math

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
model = nn.Linear(3, 6)
opt = torch.optim.Adam(model.parameters(), lr=1e-2)
series = [torch.randn(length) for length in (6, 2, 4, 3, 5, 1)]
padded = nn.utils.rnn.pad_sequence(series, batch_first=True, padding_value=math.nan)
losses = []
for features, labels in DataLoader(TensorDataset(torch.randn(6, 3), padded), batch_size=2):
    forecast, known = model(features), ~labels.isnan()
    selected = F.mse_loss(forecast[known], labels[known])
    replaced = torch.where(known, forecast - labels, 0.0).square().mean()
    level = (forecast.mean(dim=1) - labels.nanmean(dim=1)).abs().mean()
    loss = selected + replaced + level
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
    assert labels.isnan().any()
assert all(map(math.isfinite, losses))
assert all(p.isfinite().all() for p in model.parameters())
