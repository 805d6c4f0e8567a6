"""One small language model with many switches. A comment names the switches that a line is to be blamed for."""

import contextlib
import math

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

WIDTH, HEADS, LENGTH, VOCABULARY = 32, 4, 16, 48


class Norm(nn.Module):
    def __init__(self, on):
        super().__init__()
        self.on, self.weight = on, nn.Parameter(torch.ones(WIDTH))

    def forward(self, x):
        if "builtin_norm" in self.on:
            return F.layer_norm(x.float(), (WIDTH,), self.weight)
        x = x.float()
        centred = x - x.mean(-1, keepdim=True)
        variance = centred.var(-1, keepdim=True, correction=int("unbiased" in self.on))  # blame: unbiased
        scale = torch.rsqrt(variance + (1e-6 if "eps" in self.on else 1e-5))  # blame: eps
        return self.weight * centred * scale if "reordered" in self.on else centred * scale * self.weight


class Block(nn.Module):
    def __init__(self, on):
        super().__init__()
        self.on = on
        self.norm1, self.norm2 = Norm(on), Norm(on)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)

    def attend(self, q, k, v):
        on = self.on
        if "sdpa" in on:
            return F.scaled_dot_product_attention(q, k, v, is_causal="not_causal" not in on)  # blame: not_causal
        scores = q @ k.transpose(2, 3) / math.sqrt(WIDTH if "scale" in on else WIDTH // HEADS)  # blame: scale
        future = torch.ones(LENGTH, LENGTH, dtype=torch.bool).triu(2 if "leak" in on else 1)  # blame: leak
        scores = scores.masked_fill(future, torch.finfo(scores.dtype).min)
        return scores.softmax(-2 if "softmax_dim" in on else -1) @ v  # blame: softmax_dim

    def forward(self, x):
        on = self.on
        q, k, v = self.qkv(self.norm1(x)).view(-1, LENGTH, 3, HEADS, WIDTH // HEADS).permute(2, 0, 3, 1, 4)
        mixed = self.attend(q, k, v)
        merged = (mixed if "no_transpose" in on else mixed.transpose(1, 2)).reshape(x.shape)  # blame: no_transpose
        x = x + self.out(merged)  # blame: no_transpose
        hidden = self.up(self.norm2(x))
        if "relu" in on:
            hidden = hidden.relu()  # blame: relu
        elif "gelu_by_hand" in on:
            hidden = 0.5 * hidden * (1 + torch.erf(hidden / math.sqrt(2)))
        else:
            hidden = F.gelu(hidden)
        if "dropout" in on:
            hidden = F.dropout(hidden, 0.1)  # blame: dropout, extra_draw
        if "detach" in on:
            hidden = hidden.detach()  # blame: detach
        if "times_one" in on:
            hidden = hidden * 1.0
        return self.down(hidden) + (0 if "no_residual" in on else x)  # blame: no_residual


class Model(nn.Module):
    def __init__(self, on, everywhere):
        super().__init__()
        self.on = on
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)  # blame: seed
        blocks = nn.ModuleList(Block(on if index == 1 else everywhere) for index in range(3))
        self.add_module("layers" if "renamed" in on else "blocks", blocks)
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens):
        x = self.embedding(tokens)
        for block in self.layers if "renamed" in self.on else self.blocks:
            x = checkpoint(block, x, use_reentrant="reentrant" in self.on) if "checkpoint" in self.on else block(x)
        return self.head(x)  # blame: head_left_out, no_zero_grad


def precision(on):
    dtype = torch.bfloat16 if "bf16" in on else torch.float16 if "fp16" in on else None
    return torch.autocast("cpu", dtype) if dtype else contextlib.nullcontext()


def make_optimizer(model, on):
    if "sgd" in on:
        return torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, nesterov="nesterov" in on)
    return torch.optim.AdamW(
        list(model.parameters())[: -2 if "head_left_out" in on else None],
        lr=2e-3 if "lr" in on else 1e-5 if "tiny_lr" in on else 1e-3,
        betas=(0.9, 0.95 if "beta2" in on else 0.999),
        foreach="foreach" in on or None,
        fused="fused" in on or None,
    )


def train(switches, steps=3):
    """Most switches act on the middle block alone."""
    on = set(switches.split())
    torch.manual_seed(int("seed" in on))
    model = Model(on, on & {"sdpa", "builtin_norm"})
    if "pure_bf16" in on:
        model.bfloat16()
        for norm in (module for module in model.modules() if isinstance(module, Norm)):
            norm.register_forward_hook(lambda module, inputs, output: output.bfloat16())
    optimizer = make_optimizer(model, on)
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**22 if "skips" in on else 1024.0, enabled="scaler" in on)
    data = torch.randint(VOCABULARY, (steps, 8, LENGTH + 1)).numpy()
    if "extra_draw" in on:
        torch.rand(1)
    for step, rows in enumerate(data):
        batch = torch.from_numpy(rows[:, ::-1].copy() if "shuffled" in on and step == 1 else rows)  # blame: shuffled
        if "inference" in on:
            with torch.no_grad(), precision(on):
                model(batch[:, :-1])
            continue
        parts = batch.chunk(2 if "accumulated" in on else 1)
        for part in parts:
            labels = part[:, :-1] if "unshifted" in on else part[:, 1:]  # blame: unshifted
            with precision(on):
                logits = model(part[:, :-1]).flatten(0, 1).float()
            smoothing = 0.1 if "smoothing" in on else 0.0
            loss = F.cross_entropy(logits, labels.flatten(), label_smoothing=smoothing)  # blame: smoothing, undivided
            scaler.scale(loss if "undivided" in on else loss / len(parts)).backward()  # blame: undivided
        if "clip_scaled" not in on:
            scaler.unscale_(optimizer)
        limit = 0.05 if "clip_limit" in on else 0.1
        nn.utils.clip_grad_norm_(model.parameters(), limit, foreach="foreach" in on)  # blame: clip_limit, clip_scaled
        scaler.step(optimizer)  # blame: lr, beta2, nesterov, pure_bf16
        scaler.update()
        if "no_zero_grad" not in on:
            model.zero_grad()
