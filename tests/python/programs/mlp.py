"""Trains a perceptron. `train(nan=3)`, or nan=3 on the command line, has it go wrong in that way from that step on."""

import os
import sys

import torch
from torch import nn


class ForeignScale(torch.autograd.Function):
    """Writes its results through a pointer, as a Triton kernel or an extension does."""

    @staticmethod
    def forward(ctx, x, factor, backward_factor):
        ctx.factor = backward_factor
        result = torch.empty_like(x)
        result.numpy()[:] = x.detach().numpy() * factor
        return result

    @staticmethod
    def backward(ctx, gradient):
        result = torch.empty_like(gradient)
        result.numpy()[:] = gradient.numpy() * ctx.factor
        return result, None, None


def train(steps=6, rate=1e-3, bf16=False, foreign=False, **onsets):
    def has(fault):
        return step >= onsets.get(fault, steps)

    torch.manual_seed(0)
    model = nn.Sequential(*(layer for _ in range(3) for layer in (nn.Linear(16, 16), nn.ReLU())), nn.Linear(16, 16))
    optimizer = torch.optim.Adam(model.parameters(), rate)
    for step in range(steps):
        if has("crash"):
            raise RuntimeError("the data ran out")
        if has("signal"):
            os.kill(os.getpid(), int(onsets["number"]))
        if has("exit"):
            sys.exit(3)
        if has("wait"):
            print("waiting", flush=True)
            sys.stdin.readline()
        x = torch.randn(16, 16)
        with torch.autocast("cpu", enabled=bool(bf16)):
            y = model(x).float()
        if foreign:
            y = ForeignScale.apply(y, 3 if has("foreign_forward") else 1, 1.5 if has("foreign_backward") else 1)
        if has("shift"):
            y = y * 3 + 4
        if step == onsets.get("nan"):
            y = (y - 1e9).log()
        optimizer.zero_grad()
        (y - x).square().mean().backward()
        optimizer.step()


if __name__ == "__main__":
    train(**{name: int(value) for name, value in (word.split("=") for word in sys.argv[1:])})
    print("finished")
