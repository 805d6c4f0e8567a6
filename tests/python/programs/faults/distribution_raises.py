"""A bad gradient ruins a policy's weights, and the next step's Normal raises ValueError for its NaN mean."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(3, 2)
opt = torch.optim.Adam(model.parameters(), lr=1e-3)
for step in range(3):
    policy = torch.distributions.Normal(model(torch.randn(6, 3)), 1.0, validate_args=True)
    action = policy.rsample() + (30.0 if step == 1 else 0.0)
    squashed = action.tanh()
    recovered = squashed.atanh()  # culprit: forward, step 1, out_of_domain
    loss = -policy.log_prob(recovered).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
raise AssertionError("Normal should have raised ValueError")
