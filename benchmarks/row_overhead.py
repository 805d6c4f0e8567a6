"""Times a recorded training step with row sketches against one without.

The two take turns within one process, on one thread. Each figure is the median, over rounds, of the CPU time with rows
divided by that of the recordings without them just before and after it.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from workloads import WORKLOADS

import opscope

# Rounds; the steps that are timed in each; and those before them, in which a recording looks up lines and names.
EFFORT = {"small": (41, 6, 8), "medium": (15, 1, 1)}


def record_steps(step: Callable[[], None], run: Path, count: int, warm_up: int, has_rows: bool) -> tuple[float, float]:
    """Return the seconds and the bytes of a step."""
    with opscope.record(run, overwrite=True, row_steps=warm_up + count if has_rows else 0):
        for _ in range(warm_up):
            step()
        start = time.process_time()
        for _ in range(count):
            step()
        seconds = time.process_time() - start
    return seconds / count, sum(file.stat().st_size for file in run.glob("*/steps-*")) / (warm_up + count)


def measure(workload: str, run: Path) -> None:
    step = WORKLOADS[workload].build_step()
    rounds, count, warm_up = EFFORT[workload]
    before, plain_bytes = record_steps(step, run, count, warm_up, False)
    ratios = []
    for _ in range(rounds):
        seconds, size = record_steps(step, run, count, warm_up, True)
        after, _ = record_steps(step, run, count, warm_up, False)
        ratios.append(seconds / statistics.mean((before, after)))
        before = after
    low, middle, high = statistics.quantiles(ratios)
    print(f"{workload}: {middle:.3f}x, quartiles {low:.2f} to {high:.2f}; {(size - plain_bytes) / 1e6:.1f} MB a step")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        for workload in arguments.workloads:
            measure(workload, Path(scratch, "run"))


if __name__ == "__main__":
    main()
