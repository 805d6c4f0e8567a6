"""Two ranks train with the fault that the first argument names, if any. The marks are model-labelled."""

import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

fault, wrapper = sys.argv[1:]
dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
inputs = torch.randn(8 * 2 * 14, 6)
if fault == "outlier" and rank == 1:
    inputs[8 * 2 * 12 + 1] *= 300
data = TensorDataset(inputs)
sampler = None if fault in ("same_data", "sliced") else DistributedSampler(data, shuffle=False)
inner = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 3))
if wrapper == "fsdp":
    model = fully_shard(inner, mesh=init_device_mesh("cpu", (2,)))
else:
    model = nn.parallel.DistributedDataParallel(inner, gradient_as_bucket_view=wrapper == "buckets")
if fault == "started_apart" and rank == 1:
    nn.init.normal_(inner[2].bias)  # culprit: started_apart
optimizer = torch.optim.SGD(model.parameters(), lr=1e-2)
for (x,) in DataLoader(data, batch_size=8, sampler=sampler):  # culprit: same_data outlier
    for half in (x[rank::2] if fault == "sliced" else x).chunk(2):
        if fault == "cleared_between":
            optimizer.zero_grad()  # culprit: cleared_between
        loss = ((inner if fault == "bypassed" else model)(half) - half[:, :3]).square().mean()
        loss.backward()  # culprit: bypassed not_cleared
    if fault != "outlier" and (rank == 0 or fault != "clipped_on_one"):
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)  # culprit: clipped_on_one
    optimizer.step()
    if fault != "not_cleared":
        optimizer.zero_grad(set_to_none=wrapper != "buckets")
dist.destroy_process_group()
