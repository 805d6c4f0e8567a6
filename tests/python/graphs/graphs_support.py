"""Models to draw, and ways to read a graph back."""

import subprocess
import xml.etree.ElementTree as ElementTree

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import opscope

EXACT = ("--detail", "ops", "--no-fold")


def named(graph, name):
    return [node for node in graph["nodes"] if node["name"] == name]


def laid_out(dot_file):
    """The SVG that Graphviz makes of the file, without a complaint."""
    done = subprocess.run(["dot", "-Tsvg", dot_file], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")
    return ElementTree.fromstring(done.stdout)


def texts_in(svg):
    return [(text.text or "").replace("\xa0", " ") for text in svg.findall(".//{*}text")]


def train(recording, model, *inputs, steps=1):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    with opscope.record(recording):
        for _ in range(steps):
            optimizer.zero_grad()
            model(*inputs).sum().backward()
            optimizer.step()


class Block(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.linear = nn.Linear(width, width)
        self.after = lambda x: x

    def forward(self, x):
        hidden = self.linear(self.norm(x)).tanh()
        return x + self.after(hidden)


class Stack(nn.Module):
    def __init__(self, depth):
        super().__init__()
        self.embed = nn.Linear(4, 8)
        self.layers = nn.ModuleList(Block() for _ in range(depth))
        self.head = nn.Linear(8, 2)

    def forward(self, x):
        x = self.embed(x)
        for layer in self.layers:
            x = layer(x)
        return self.head(x)


class Residual(nn.Module):
    def __init__(self, channels, stride):
        super().__init__()
        self.conv1 = nn.Conv2d(channels, channels * stride, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(channels * stride)
        self.conv2 = nn.Conv2d(channels * stride, channels * stride, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(channels * stride)
        self.relu = nn.ReLU(inplace=True)
        self.down = nn.Conv2d(channels, channels * stride, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        out = self.relu(self.bn1(self.conv1(x)))
        out = self.bn2(self.conv2(out))
        out += self.down(x)
        return self.relu(out)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 6, num_layers=2, bidirectional=True)
        self.cell = nn.LSTMCell(12, 3)

    def forward(self, x):
        sequence, _ = self.lstm(x)
        state = None
        for item in sequence:
            state = self.cell(item, state)
        return state[0]


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(11, 8)
        self.block = Block()
        self.head = nn.Linear(8, 11, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, tokens):
        x = self.block(self.block(self.embed(tokens)))
        return self.head(x * x)


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x * x

    @staticmethod
    def backward(ctx, gradient):
        (x,) = ctx.saved_tensors
        return 3 * x * x * gradient


class Custom(Block):
    def forward(self, x):
        hidden = Cube.apply(self.linear(x))
        return Cube.apply(hidden / 4) + hidden


class Checkpointed(Stack):
    reentrant = False

    def forward(self, x):
        x = self.embed(x)
        for layer in self.layers:
            x = checkpoint(layer, x, use_reentrant=self.reentrant)
        return self.head(x)


def llama(layers):
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 4, "num_key_value_heads": 2}
    return LlamaForCausalLM(LlamaConfig(num_hidden_layers=layers, vocab_size=32, **sizes)).train()
