"""A GAN takes two steps in each iteration. An outlier saturates the critic's sigmoid under a bare logarithm."""

import math

import torch
from torch import nn

torch.manual_seed(0)
generator, critic = nn.Linear(2, 4), nn.Sequential(nn.Linear(4, 1), nn.Sigmoid())
generator_opt = torch.optim.Adam(generator.parameters(), lr=1e-3)
critic_opt = torch.optim.Adam(critic.parameters(), lr=1e-3)
losses = []
for step in range(3):
    real = torch.randn(8, 4) * (1e4 if step == 2 else 1.0)
    fake = generator(torch.randn(8, 2))
    on_real = critic(real).log()  # culprit: forward, step 4, log_of_zero
    on_fake = (1 - critic(fake.detach())).log()
    critic_opt.zero_grad()
    (-(on_real + on_fake).mean()).backward()
    critic_opt.step()
    loss = -critic(fake).log().mean()
    generator_opt.zero_grad()
    loss.backward()
    generator_opt.step()
    losses.append(loss.item())
assert [math.isnan(v) for v in losses] == [False, False, True]
