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
        start = time.process_time()
        for step in range(1, steps + 2):
            optimizer.zero_grad()
            ((model(torch.randn(4, 16)) * 0).sum() - int(step > steps)).sqrt().backward()
            for parameter in model.parameters():
                if parameter.grad is not None:
                    parameter.grad.nan_to_num_(0, 0, 0)
            optimizer.step()
            if step % part == 0:
                each = (time.process_time() - start) / part
                print(f"{step:6} steps: {each * 1000:.1f} ms of CPU for each, at most {peak_megabytes():.0f} MB")
                start = time.process_time()
    print(f"stopped at a NaN loss in {time.process_time() - start:.2f} s, with at most {peak_megabytes():.0f} MB")


if __name__ == "__main__":
    main()
