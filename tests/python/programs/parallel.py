"""Trains one model under several layouts and faults, each in a recording of its own. The faults are model-labelled.

Usage: parallel.py FOLDER LAYOUT[:FAULT]...
"""

import contextlib
import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import opscope

FUNCTIONAL = torch.ops._c10d_functional
RANK, RANKS = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.Linear(10, 24)
        self.down = nn.Linear(24, 10, bias=False)
        self.offset = 1.0
        self.finish = lambda x: x
        self.begin = lambda x: x

    def forward(self, x):
        hidden = self.up(self.begin(x)).sigmoid()
        hidden = (hidden + self.offset).sqrt()  # born
        return x + self.finish(self.down(hidden))


class Summed(torch.autograd.Function):
    """Sums over the ranks in one direction, and passes the other through."""

    @staticmethod
    def forward(ctx, x, in_forward):
        ctx.in_forward = in_forward
        x = x.clone()
        if in_forward:
            dist.all_reduce(x)
        return x

    @staticmethod
    def backward(ctx, gradient):
        gradient = gradient.clone()
        if not ctx.in_forward:
            dist.all_reduce(gradient)
        return gradient, None


def split_by_hand(block, fault):
    block.up.weight = nn.Parameter(block.up.weight.chunk(RANKS)[RANK].detach().clone())
    block.up.bias = nn.Parameter(block.up.bias.chunk(RANKS)[RANK].detach().clone())
    block.down.weight = nn.Parameter(block.down.weight.chunk(RANKS, 1)[RANK].detach().clone())
    if fault != "no_backward_sum":
        block.begin = lambda x: Summed.apply(x, False)
    if fault != "no_forward_sum":
        block.finish = lambda x: Summed.apply(x, True)


def divide(model, layout, fault):
    if layout.startswith("ddp"):
        return nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=layout == "ddp_views")
    if layout == "tp_by_hand":
        split_by_hand(model[1], None)
        split_by_hand(model[2], fault)
    if layout in ("fsdp", "tp", "fsdp_tp"):
        shape = {"fsdp": (RANKS, 1), "tp": (1, RANKS), "fsdp_tp": (2, RANKS // 2)}[layout]
        mesh = init_device_mesh("cpu", shape, mesh_dim_names=("dp", "tp"))
        for block in model[1:3] if "tp" in layout else ():
            parallelize_module(block, mesh["tp"], {"up": ColwiseParallel(), "down": RowwiseParallel()})
        for module in (*model[1:3], model) if "fsdp" in layout else ():
            fully_shard(module, mesh=mesh["dp"])
    return model


def own_part(batch, layout):
    parts = 1 if layout.startswith("tp") else 2 if layout == "fsdp_tp" else RANKS
    return batch.chunk(parts)[RANK * parts // RANKS]


def average_by_hand(model, fault):
    for name, parameter in model.named_parameters():
        if fault != "no_all_reduce" or not name.startswith("2.up"):
            dist.all_reduce(parameter.grad)
            parameter.grad /= 1 if fault == "no_mean" else RANKS


def train(layout, fault):
    torch.manual_seed(1 if fault == "other_seed" else 0)
    model = nn.Sequential(nn.Linear(6, 10), Block(), Block(), nn.Linear(10, 3))
    batches = torch.randn(3, 8, 6, generator=torch.Generator().manual_seed(0))
    wrapped = divide(model, layout, fault)
    rate = {"scaled_rate": 0.02, "one_rate": 0.01 + 0.001 * RANK}.get(fault, 0.01)
    optimizer = torch.optim.AdamW(model.parameters(), lr=rate)
    for step, batch in enumerate(batches):
        model[2].offset = -9.0 if (fault, step, RANK) == ("nan", 1, RANKS - 1) else 1.0
        if (fault, RANK) == ("one_offset", 1):
            model[2].offset = 1.5
        with torch.autocast("cpu") if fault == "bf16" else contextlib.nullcontext():
            loss = wrapped(own_part(batch, layout)).float().square().mean()
        loss.backward()
        if layout == "by_hand":
            average_by_hand(model, fault)
        optimizer.step()
        optimizer.zero_grad()


def pass_on(fault):
    """The first rank's NaN harms only the last, which is sent it or has it broadcast."""
    weight, group = nn.Parameter(torch.ones(())), dist.group.WORLD.group_name
    # Memory that is about to be overwritten may hold anything.
    data = (torch.arange(4.0) - 1).log() if RANK == 0 else torch.full((4,), torch.nan)  # sent
    if fault == "broadcast":
        dist.broadcast(data, 0)
    elif fault == "functional":
        data = FUNCTIONAL.wait_tensor(FUNCTIONAL.broadcast(data, 0, group))
    elif fault == "scatter":
        data = FUNCTIONAL.wait_tensor(FUNCTIONAL.scatter(data.flip(0), 0, group))
    elif fault == "irecv":
        FUNCTIONAL.wait_tensor((FUNCTIONAL.irecv if RANK else FUNCTIONAL.isend)(data, 1 - RANK, 0, group))
    elif fault == "batch_p2p_ops":
        # The last rank sends a NaN of its own in the same call, which harms nobody.
        tensors = [data, torch.full((4,), torch.nan)]
        directions = ["irecv", "isend"] if RANK else ["isend", "irecv"]
        for result in FUNCTIONAL.batch_p2p_ops(directions, [1 - RANK] * 2, [0, 1], tensors, group):
            FUNCTIONAL.wait_tensor(result)
    elif RANK in (0, RANKS - 1):
        (dist.send if RANK == 0 else dist.recv)(data, RANKS - 1 - RANK)
    (weight * (data if RANK == RANKS - 1 else 1)).sum().backward()


if RANKS > 1:
    dist.init_process_group("gloo")
for case in sys.argv[2:]:
    layout, _, fault = case.partition(":")
    with opscope.record(f"{sys.argv[1]}/{case}"):
        pass_on(fault) if layout == "pass_on" else train(layout, fault)
if RANKS > 1:
    dist.barrier()
    dist.destroy_process_group()
