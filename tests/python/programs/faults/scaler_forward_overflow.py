"""After a harmless first skip, a VAE's variance overflows in the forward pass, where loss scaling has no say."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.ModuleDict({"encode": nn.Linear(6, 4), "decode": nn.Linear(2, 6)})
opt = torch.optim.Adam(model.parameters(), lr=1e-3)
scaler = torch.amp.GradScaler("cpu", init_scale=2.0**24, backoff_factor=2.0**-14)
losses, scales = [], []
for spread in (1.0, 1.0, 40.0, 40.0):
    x = torch.randn(8, 6) * spread
    with torch.autocast("cpu", dtype=torch.float16):
        mean, log_variance = model["encode"](x).chunk(2, dim=1)
        variance = log_variance.exp()  # culprit: forward, step 2, fp16_overflow
        divergence = (mean.square() + variance - log_variance).float().mean()
        loss = F.mse_loss(model["decode"](mean), x) + divergence
    opt.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(opt)
    scaler.update()
    losses.append(loss.item())
    scales.append(scaler.get_scale())
assert [math.isfinite(v) for v in losses] == [True, True, False, False]
assert scales[0] == scales[1] == 2.0**10
