"""Models whose memory is measured, and the allocator's own figure to hold that against."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.profiler import ProfilerActivity, profile
from transformers import LlamaConfig, LlamaForCausalLM, ResNetConfig, ResNetForImageClassification

Step = Callable[[], None]


def training_step(model: nn.Module, optimizer: torch.optim.Optimizer, **batch: torch.Tensor) -> Step:
    def step() -> None:
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def llama(config: LlamaConfig, batch: int, length: int, checkpointed: bool = False) -> Step:
    model = LlamaForCausalLM(config).train()
    if checkpointed:
        model.gradient_checkpointing_enable()
    tokens = torch.randint(config.vocab_size, (batch, length))
    return training_step(model, torch.optim.AdamW(model.parameters()), input_ids=tokens, labels=tokens)


def transformer(checkpointed: bool = False) -> Step:
    sizes: dict[str, Any] = {"hidden_size": 128, "intermediate_size": 344, "num_attention_heads": 4, "vocab_size": 1024}
    return llama(LlamaConfig(num_hidden_layers=4, use_cache=False, **sizes), 8, 128, checkpointed)


def resnet18(batch: int = 16, side: int = 224) -> Step:
    config = ResNetConfig(layer_type="basic", depths=[2, 2, 2, 2], hidden_sizes=[64, 128, 256, 512])
    config.num_labels = 10
    model = ResNetForImageClassification(config).train()
    images, labels = torch.randn(batch, 3, side, side), torch.randint(10, (batch,))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    return training_step(model, optimizer, pixel_values=images, labels=labels)


MODELS: dict[str, Callable[[], Step]] = {
    "transformer": transformer,
    "checkpointed": lambda: transformer(checkpointed=True),
    "resnet": resnet18,
}


def train(build: Callable[[], Step], steps: int = 2) -> None:
    step = build()
    for _ in range(steps):
        step()


def profiled_peak(work: Callable[[], None]) -> int:
    """The highest total in torch.profiler's memory events, above what the allocator had counted before."""
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        work()
    events = [event for event in profiler.profiler.kineto_results.events() if event.name() == "[memory]"]
    live = peak = 0
    for event in sorted(events, key=lambda event: event.start_ns()):
        live += event.nbytes()
        peak = max(peak, live)
    return peak
