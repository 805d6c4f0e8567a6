"""Two ranks hang, since only the first averages the loss that it logs. Start it with torchrun."""

from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn

dist.init_process_group("gloo")
# A real job waits for half an hour before it gives up.
logging_group = dist.new_group(timeout=timedelta(seconds=6))
assert isinstance(logging_group, dist.ProcessGroup)
torch.manual_seed(dist.get_rank())
model = nn.parallel.DistributedDataParallel(nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(8):
    loss = model(torch.randn(16, 8)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step < 3 or dist.get_rank() == 0:
        total = loss.detach().clone()
        dist.all_reduce(total, group=logging_group)
