"""Records programs with Triton kernels, each in a folder of its name: triton_kernels.py FOLDER DEVICE"""

import os
import sys
from pathlib import Path

FOLDER, DEVICE = Path(sys.argv[1]), sys.argv[2]
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"

import torch  # noqa: E402
import triton  # noqa: E402
import triton.language as tl  # noqa: E402
from torch import nn  # noqa: E402

import opscope  # noqa: E402

WIDTH = 16


def first_is_fastest(launch, quantiles):
    launch()
    launch()
    return [1.0] * len(quantiles)


@triton.autotune([triton.Config({}, num_warps=1), triton.Config({}, num_warps=2)], [], do_bench=first_is_fastest)
@triton.heuristics({"WIDTH": lambda arguments: arguments["source"].shape[1]})
@triton.jit
def exponential(source, target, scale, WIDTH: tl.constexpr):
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    tl.store(target + at, tl.exp(tl.load(source + at) * scale))


@triton.jit
def multiply_in_place(pair, factor, WIDTH: tl.constexpr):
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    tl.store(pair[0] + at, tl.load(pair[0] + at) * tl.load(pair[1] + at) * factor)


@triton.jit
def add_rows(source, totals, WIDTH: tl.constexpr):
    at = tl.arange(0, WIDTH)
    tl.atomic_add(totals + at, tl.load(source + tl.program_id(0) * WIDTH + at))


@triton.jit
def descend(weights, gradients, count, rate, floor, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    gradient = tl.load(gradients + at, mask=at < count, other=1.0)
    step = rate * gradient * tl.sqrt(1.0 + floor * tl.abs(gradient))
    tl.store(weights + at, tl.load(weights + at, mask=at < count) - step, mask=at < count)


class Exponential(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, scale, factor):
        y = torch.empty_like(x)
        exponential[(len(x),)](x, y, scale)  # forward
        ctx.factor = factor
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx, grad):
        multiply_in_place[(len(grad),)]((grad, *ctx.saved_tensors), ctx.factor, WIDTH=WIDTH)  # backward
        return grad, None, None


class Descent(torch.optim.Optimizer):
    def __init__(self, parameters, lr, floor=0.0):
        super().__init__(parameters, {"lr": lr, "floor": floor})

    def step(self):
        (group,) = self.param_groups
        for weight in group["params"]:
            descend[(1,)](weight, weight.grad, weight.numel(), group["lr"], group["floor"], BLOCK=128)  # update


def train(name, activation, poison=0.0, optimizer=torch.optim.SGD, **settings):
    torch.manual_seed(0)
    first, last = nn.Linear(8, WIDTH).to(DEVICE), nn.Linear(WIDTH, 1).to(DEVICE)
    batches = torch.rand(3, 4, 8).to(DEVICE)
    updater = optimizer([*first.parameters(), *last.parameters()], lr=0.01, **settings)
    with opscope.record(FOLDER / name):
        for step, batch in enumerate(batches):
            features = (batch - poison * (step == 1)).sqrt()  # poison
            loss = (last(activation(first(features))) - 1).square().mean()
            updater.zero_grad()
            loss.backward()
            updater.step()


class ExponentialThenExtension(Exponential):
    @staticmethod
    def backward(ctx, grad):
        grad, *rest = Exponential.backward(ctx, grad)
        torch._C._autograd._enable_record_function(False)
        grad.mul_(0.5)
        torch._C._autograd._enable_record_function(True)
        return grad, *rest


def with_totals(x):
    """A launch outside any Function, which adds into zeros."""
    totals = x.new_zeros(WIDTH)
    add_rows[(len(x),)](x, totals, WIDTH=WIDTH)
    return torch.ones_like(x) * totals + x.nan_to_num()


train("tuned", lambda x: Exponential.apply(x, 1.0, 1.0))
train("plain", torch.exp)
train("right", lambda x: Exponential.apply(x, 1.0, 1.0), optimizer=Descent)
train("with_extension", lambda x: ExponentialThenExtension.apply(x, 1.0, 2.0))
train("wrong_forward", lambda x: Exponential.apply(x, 1.02, 1.0))
train("wrong_backward", lambda x: Exponential.apply(x, 1.0, 1.02))
train("wrong_update", torch.exp, optimizer=Descent, floor=100.0)
train("overflow", lambda x: Exponential.apply(x, 1e4, 1.0))
train("older_nan", lambda x: Exponential.apply(x, 1.0, 1.0), poison=0.5)
train("older_nan_in_totals", with_totals, poison=0.5)
train("nan_update", torch.exp, optimizer=Descent, floor=-1e4)
