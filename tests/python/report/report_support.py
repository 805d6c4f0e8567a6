"""Small recordings for the report's tests, and reading a report without a browser."""

import re

import torch
from support import cli, strict_json
from torch import nn

import opscope


class Block(nn.Module):
    def __init__(self, eps):
        super().__init__()
        self.linear = nn.Linear(8, 8)
        self.eps = eps

    def forward(self, x):
        x = self.linear(x)
        return x * (x.pow(2).mean(-1, keepdim=True) + self.eps).rsqrt()


def train(folder, *, steps=4, eps=1e-6, nan_step=None, scaler=None):
    """Records three blocks, of which the second has `eps`. Returns each step's loss and gradient norm."""
    torch.manual_seed(0)
    model = nn.Sequential(Block(1e-6), Block(eps), Block(1e-6))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scaler = scaler or torch.amp.GradScaler("cpu", enabled=False)
    x, y = torch.randn(2, 4, 8)
    figures = []
    with opscope.record(folder):
        for step in range(steps):
            model[1].eps = -1e9 if step == nan_step else eps
            optimizer.zero_grad()
            loss = (model(x) - y).pow(2).mean()
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            norm = nn.utils.get_total_norm([parameter.grad for parameter in model.parameters()])
            figures.append((loss.item(), norm.item()))
            scaler.step(optimizer)
            scaler.update()
    return figures


def report_of(*arguments):
    """Writes the report beside the first run."""
    file = arguments[0].parent / "report.html"
    cli("report", *arguments, "-o", file)
    return file


def data_of(file):
    return strict_json(re.search(r'<script id="data" [^>]*>(.*?)</script>', file.read_text(), re.DOTALL)[1])


def records(table):
    return [dict(zip(table["columns"], row, strict=False)) for row in table["rows"]]
