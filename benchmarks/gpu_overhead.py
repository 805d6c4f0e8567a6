"""Times a training step of an eager bfloat16 Llama of 1.2 billion parameters on a GPU: plain, recorded, and under
`detect_anomaly`. With `--device cpu` a tiny model stands in, as a rehearsal.
"""

import argparse
import contextlib
import os
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from transformers import LlamaConfig, LlamaForCausalLM

import opscope

ROUNDS = 3


def build_step(device: torch.device) -> Callable[[], None]:
    # The sizes of Llama 3.2 1B.
    layers, width, vocabulary, length = (16, 2048, 128256, 2048) if device.type == "cuda" else (2, 64, 256, 8)
    sizes: dict[str, Any] = {"hidden_size": width, "intermediate_size": 4 * width, "vocab_size": vocabulary}
    heads: dict[str, Any] = {"num_attention_heads": 32, "num_key_value_heads": 8}
    config = LlamaConfig(num_hidden_layers=layers, tie_word_embeddings=True, use_cache=False, **sizes, **heads)
    torch.manual_seed(0)
    with device:
        model: torch.nn.Module = LlamaForCausalLM(config)
        tokens = torch.randint(vocabulary, (4, length))
    optimizer = torch.optim.AdamW(model.bfloat16().parameters(), lr=1e-5)
    print(f"{sum(one.numel() for one in model.parameters()):,} parameters, {tokens.numel():,} tokens a step")

    def step() -> None:
        model(input_ids=tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


@contextlib.contextmanager
def recording(digests: str) -> Iterator[None]:
    os.environ["OPSCOPE_DEVICE_DIGEST"] = digests
    with tempfile.TemporaryDirectory() as run, opscope.record(run):
        yield


def seconds(step: Callable[[], None], device: torch.device) -> float:
    def finish(count: int) -> float:
        for _ in range(count):
            step()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter()

    start = finish(2)
    return (finish(3) - start) / 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default=torch.device("cuda"))
    device = parser.parse_args().device
    warnings.filterwarnings("ignore", "Anomaly Detection has been enabled")
    step = build_step(device)
    ways: dict[str, Callable[[], contextlib.AbstractContextManager[object]]] = {
        "plain": contextlib.nullcontext,
        "recorded": partial(recording, ""),
        "recorded without digests": partial(recording, "off"),
        "detect_anomaly": torch.autograd.detect_anomaly,
    }
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(ROUNDS):
        for name, way in ways.items():
            with way():
                times[name].append(seconds(step, device))
    for name, own in times.items():
        ratio = statistics.median(one / plain for one, plain in zip(own, times["plain"], strict=True))
        print(f"{name}: {statistics.median(own) * 1000:.0f} ms a step, {ratio:.2f}x")


if __name__ == "__main__":
    main()
