"""The healthy train.py that the manual's examples speak of."""

import argparse
import os

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(16, 16) for _ in range(4))

    def forward(self, x):
        for layer in self.layers:
            x = x + layer(x).softmax(dim=-1)
        return x


torch.manual_seed(0)
model = Model()
batch = torch.randn(8, 16)


def train(epochs=3, bf16=False):
    trained, own = model, batch
    if "RANK" in os.environ:
        torch.distributed.init_process_group("gloo")
        trained = nn.parallel.DistributedDataParallel(model)
        own = batch.chunk(torch.distributed.get_world_size())[torch.distributed.get_rank()]
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(epochs):
        with torch.autocast("cpu", enabled=bf16):
            loss = trained(own).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    if "RANK" in os.environ:
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--bf16", action="store_true")
    train(**vars(parser.parse_args()))
