"""Times a recording in which thousands of small models are built, as in a sweep. Each should cost the same."""

import tempfile
import time
from pathlib import Path

import torch
from torch import nn

import opscope


def use_models(count: int, is_trained: bool, is_kept: bool) -> None:
    kept = []
    batch = torch.ones(2, 4)
    for _ in range(count):
        model = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
        loss = model(batch).sum()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9) if is_trained else None
        if optimizer:
            loss.backward()
            optimizer.step()
        if is_kept:
            kept.append((model, optimizer))


def seconds_for(count: int, is_trained: bool, is_kept: bool) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        start = time.process_time()
        with opscope.record(Path(scratch, "run")):
            use_models(count, is_trained, is_kept)
        return time.process_time() - start


def main() -> None:
    torch.set_num_threads(1)
    seconds_for(1, True, False)
    for is_trained in (False, True):
        for is_kept in (False, True):
            times = ", ".join(f"{n} in {seconds_for(n, is_trained, is_kept):.1f} s" for n in (300, 1000, 3000))
            print(f"{'trained' if is_trained else 'called'} and {'kept' if is_kept else 'dropped'}: {times}")


if __name__ == "__main__":
    main()
