"""Times steps under --stop-on-nan early and late in a run whose every gradient has a NaN that the program repairs."""

import argparse
import contextlib
import resource
import tempfile
import time

import torch
from torch import nn

import opscope


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def yardstick_seconds() -> float:
    """Fixed work, since the machine's speed drifts by more than a step's time may grow."""
    start = time.process_time()
    sorted(str(number) for number in range(5000))
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=5000)
    steps = parser.parse_args().steps
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 16))
    optimizer = torch.optim.AdamW(model.parameters())
    part = steps // 10
    with (
        tempfile.TemporaryDirectory() as run,
        contextlib.suppress(opscope.NonFiniteError),
        opscope.record(run, stop_on_nan=True),
    ):
        start, yardsticks = time.process_time(), 0.0
        for step in range(1, steps + 2):
            optimizer.zero_grad()
            ((model(torch.randn(4, 16)) * 0).sum() - int(step > steps)).sqrt().backward()
            for parameter in model.parameters():
                if parameter.grad is not None:
                    parameter.grad.nan_to_num_(0, 0, 0)
            optimizer.step()
            yardsticks += yardstick_seconds()
            if step % part == 0:
                seconds = time.process_time() - start - yardsticks
                print(
                    f"{step:6} steps: {seconds / part * 1000:.1f} ms of CPU for each, or {seconds / yardsticks:.2f} "
                    f"yardsticks; at most {peak_megabytes():.0f} MB"
                )
                start, yardsticks = time.process_time(), 0.0
    print(f"stopped at a NaN loss in {time.process_time() - start:.2f} s, with at most {peak_megabytes():.0f} MB")


if __name__ == "__main__":
    main()
