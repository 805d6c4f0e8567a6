"""Times a training step with and without recording, beside PyTorch's own debuggers.

All modes take turns within one process, on one thread, and each is shown as the median over rounds of its CPU time
divided by that of the unrecorded steps just before and after it.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch.utils._debug_mode import DebugMode
from workloads import WORKLOADS

import opscope

Step = Callable[[], None]
Mode = Callable[[Step, Path], contextlib.AbstractContextManager[Step]]

# Rounds; the steps that are timed in each; and those before them, in which a recording looks up lines and names and
# keeps row sketches.
EFFORT = {"small": (151, 6, 8), "medium": (21, 1, 2)}
PEER_ROUNDS = 7


@contextlib.contextmanager
def unrecorded(step: Step, scratch: Path) -> Iterator[Step]:
    yield step


@contextlib.contextmanager
def recorded(step: Step, scratch: Path) -> Iterator[Step]:
    with opscope.record(scratch / "run", overwrite=True):
        yield step


@contextlib.contextmanager
def between_samples(step: Step, scratch: Path) -> Iterator[Step]:
    with opscope.record(scratch / "run", every=1000, overwrite=True):
        step()
        yield step


@contextlib.contextmanager
def watched(step: Step, scratch: Path) -> Iterator[Step]:
    with opscope.record(scratch / "run", watch=True, overwrite=True):
        yield step


@contextlib.contextmanager
def detect_anomaly(step: Step, scratch: Path) -> Iterator[Step]:
    with warnings.catch_warnings(action="ignore"), torch.autograd.detect_anomaly():
        yield step


@contextlib.contextmanager
def debug_mode(step: Step, scratch: Path) -> Iterator[Step]:
    def debugged_step() -> None:
        with DebugMode(record_stack_trace=True, record_nn_module=True) as mode, DebugMode.log_tensor_hashes():
            step()
        (scratch / "debug.log").write_text(mode.debug_string())

    with warnings.catch_warnings(action="ignore"):
        yield debugged_step


MODES: dict[str, Mode] = {
    "unrecorded": unrecorded,
    "opscope": recorded,
    "between_samples": between_samples,
    "watched": watched,
    "detect_anomaly": detect_anomaly,
    "DebugMode": debug_mode,
}


def seconds_per_step(mode: Mode, step: Step, scratch: Path, count: int, warm_up: int = 1) -> float:
    with mode(step, scratch) as timed_step:
        for _ in range(warm_up):
            timed_step()
        start = time.process_time()
        for _ in range(count):
            timed_step()
        return (time.process_time() - start) / count


def trace_size(step: Step, scratch: Path) -> str:
    steps = 4
    with opscope.record(scratch / "run", row_steps=0, overwrite=True) as run:
        for _ in range(steps):
            step()
    size = sum(file.stat().st_size for file in run.rglob("*.ops"))
    listing = subprocess.run([sys.executable, "-m", "opscope", "show", run, "--json"], capture_output=True, check=True)
    ops = json.loads(listing.stdout)["ops"]
    tensors = sum(len(op["outputs"]) for op in ops)
    return (
        f"{len(ops) // steps} ops and {size / steps / 1000:.0f} kB a step, {size / tensors:.0f} bytes per output tensor"
    )


def measure(workload: str, modes: list[str], scratch: Path) -> None:
    step = WORKLOADS[workload].build_step()
    rounds, count, warm_up = EFFORT[workload]
    baselines = [seconds_per_step(unrecorded, step, scratch, count, 2)]
    ratios: dict[str, list[float]] = {name: [] for name in modes}
    for turn in range(rounds):
        for name in modes:
            is_peer = MODES[name] in (detect_anomaly, debug_mode)
            if is_peer and turn >= PEER_ROUNDS:
                continue
            seconds = seconds_per_step(MODES[name], step, scratch, count, 1 if is_peer else warm_up)
            baselines.append(seconds_per_step(unrecorded, step, scratch, count))
            ratios[name].append(seconds / statistics.mean(baselines[-2:]))
    print(f"{workload}: {statistics.median(baselines) * 1000:.1f} ms a step; {trace_size(step, scratch)}")
    for name, values in ratios.items():
        low, middle, high = statistics.quantiles(values)
        print(f"  {name:15} {middle:6.3f}x   quartiles {low:.3f} to {high:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        for workload in arguments.workloads:
            measure(workload, arguments.modes, Path(scratch))


if __name__ == "__main__":
    main()
