"""Holds the measured peak against the allocator's own, and a dry run against both. Then sizes Llama-3.1-8B."""

import argparse
import functools
import resource
import tempfile
import time
from collections.abc import Callable

import torch
from memory_models import MODELS, Step, llama, profiled_peak, resnet18, train
from transformers import LlamaConfig

import opscope

LLAMA_8B = LlamaConfig(
    hidden_size=4096,
    intermediate_size=14336,
    num_hidden_layers=32,
    num_attention_heads=32,
    num_key_value_heads=8,
    vocab_size=128256,
    max_position_embeddings=131072,
    use_cache=False,
)
# Here a kernel's workspace, which a dry run cannot know, is much of the peak.
TINY: dict[str, Callable[[], Step]] = {"resnet, 64 pixels": lambda: resnet18(8, 64)}


def recorded(work: Callable[[], None], dry_run: bool) -> opscope.Memory:
    with tempfile.TemporaryDirectory() as scratch:
        with opscope.record(scratch, dry_run=dry_run):
            work()
        return opscope.memory(scratch)


def compare_peaks() -> None:
    print(f"{'':20}{'allocator':>14}{'measured':>14}{'':9}{'dry run':>14}")
    for name, build in (MODELS | TINY).items():
        work = functools.partial(train, build)
        allocator, measured, dry = (
            profiled_peak(work),
            recorded(work, False).peak_bytes,
            recorded(work, True).peak_bytes,
        )
        print(
            f"{name:20}{allocator:14,}{measured:14,}{measured / allocator - 1:+9.3%}{dry:14,}{dry / measured - 1:+9.3%}"
        )


def size_llama_8b() -> None:
    start = time.perf_counter()
    torch.set_default_dtype(torch.bfloat16)
    memory = recorded(functools.partial(train, lambda: llama(LLAMA_8B, 1, 8192)), dry_run=True)
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{memory}\n\nSized in {time.perf_counter() - start:.1f} s, with {resident:.1f} GiB resident")


def main() -> None:
    parts = {"peaks": compare_peaks, "llama": size_llama_8b}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    for name, part in parts.items():
        if only in (None, name):
            part()


if __name__ == "__main__":
    main()
