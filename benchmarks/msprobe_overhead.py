"""Times a training step under msprobe's statistics dump, as recording_overhead.py does for the other debuggers.

msprobe wraps torch's functions for good, so it runs in a second process, which takes turns with the unrecorded one.
"""

import argparse
import importlib
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

import torch
from workloads import WORKLOADS

ROUNDS = 5


def seconds_of(step: Callable[[], None]) -> float:
    start = time.process_time()
    step()
    return time.process_time() - start


def dump_on_request(workload: str, packages: Path, scratch: str, turns: Connection) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.path.append(str(packages))
    torch.set_num_threads(1)
    # msprobe 26.2 wraps this, which the newest torch lacks. The workloads do not use it.
    vars(torch.jit).setdefault("script", lambda function: function)
    debugger = importlib.import_module("msprobe.pytorch").PrecisionDebugger(
        task="statistics", level="L1", dump_path=scratch
    )
    step = WORKLOADS[workload].build_step()

    def dumped_step() -> None:
        debugger.start()
        step()
        debugger.stop()
        debugger.step()

    while turns.recv():
        turns.send(seconds_of(dumped_step))


def measure(workload: str, packages: Path, scratch: str) -> None:
    turns, other_end = multiprocessing.Pipe()
    child = multiprocessing.get_context("spawn").Process(
        target=dump_on_request, args=(workload, packages, scratch, other_end)
    )
    child.start()
    other_end.close()
    step = WORKLOADS[workload].build_step()
    ratios = []
    for _ in range(1 + ROUNDS):
        before = seconds_of(step)
        turns.send(True)
        ratios.append(turns.recv() / statistics.mean([before, seconds_of(step)]))
    turns.send(False)
    child.join()
    size = sum(file.stat().st_size for file in Path(scratch).glob(f"step{ROUNDS}/**/*.json"))
    print(f"{workload}: msprobe {statistics.median(ratios[1:]):.2f}x, {size / 1000:.0f} kB a step")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", type=Path, help="the folder into which mindstudio-probe is installed")
    packages = parser.parse_args().packages
    torch.set_num_threads(1)
    for workload in WORKLOADS:
        with tempfile.TemporaryDirectory() as scratch:
            measure(workload, packages, scratch)


if __name__ == "__main__":
    main()
