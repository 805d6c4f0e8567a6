"""Times the small training step under each way of hooking into torch, with a hook that does nothing.

The hooks take turns with a recording, and with one that filters out every op, as the modes of recording_overhead.py do.
"""

import contextlib
import ctypes
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from recording_overhead import EFFORT, Mode, Step, recorded, seconds_per_step, unrecorded
from torch.utils import cpp_extension
from workloads import WORKLOADS

import opscope

ROUNDS = 31


def build_hooks(scratch: Path) -> ctypes.CDLL:
    library = scratch / "hooks.so"
    command = ["c++", "-std=c++20", "-O2", "-DNDEBUG", "-shared", "-fPIC", "-w"]
    command += [f"-isystem{folder}" for folder in cpp_extension.include_paths()]
    command += [str(Path(__file__).with_name("empty_hooks.cpp")), "-o", str(library)]
    subprocess.run([*command, f"-L{cpp_extension.library_paths()[0]}", "-lc10", "-ltorch_cpu"], check=True)
    return ctypes.CDLL(str(library))


@contextlib.contextmanager
def filtered(step: Step, scratch: Path) -> Iterator[Step]:
    with opscope.record(scratch / "run", skip_ops="*", overwrite=True):
        yield step


def modes_of(hooks: ctypes.CDLL, calls: dict[str, int]) -> dict[str, Mode]:
    def mode(name: str, install: Callable[[], object]) -> Mode:
        @contextlib.contextmanager
        def hooked(step: Step, scratch: Path) -> Iterator[Step]:
            install()
            yield step
            calls[name] = hooks.remove_hooks()

        return hooked

    installers: dict[str, Callable[[], object]] = {
        "RecordFunction, names only": lambda: hooks.add_callback(False, False, False, False),
        "RecordFunction, inputs": lambda: hooks.add_callback(True, False, False, False),
        "RecordFunction, inputs and outputs": lambda: hooks.add_callback(True, True, False, False),
        "the same, switched off within an op": lambda: hooks.add_callback(True, True, True, False),
        "RecordFunction, autograd nodes only": lambda: hooks.add_callback(False, False, False, True),
        "boxed fallback, one thread": hooks.add_fallback,
        "boxed kernels, every thread": hooks.add_kernels,
    }
    empty = {name: mode(name, install) for name, install in installers.items()}
    return {**empty, "opscope, every op filtered out": filtered, "opscope": recorded}


def main() -> None:
    torch.set_num_threads(1)
    step = WORKLOADS["small"].build_step()
    _, count, warm_up = EFFORT["small"]
    calls: dict[str, int] = {}
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        modes = modes_of(build_hooks(scratch), calls)
        ratios: dict[str, list[float]] = {name: [] for name in modes}
        baselines = [seconds_per_step(unrecorded, step, scratch, count, 2)]
        for _ in range(ROUNDS):
            for name, mode in modes.items():
                seconds = seconds_per_step(mode, step, scratch, count, warm_up)
                baselines.append(seconds_per_step(unrecorded, step, scratch, count))
                ratios[name].append(seconds / statistics.mean(baselines[-2:]))
    print(f"small: {statistics.median(baselines) * 1000:.1f} ms a step")
    for name, values in ratios.items():
        low, middle, high = statistics.quantiles(values)
        called = f"; {calls[name] // (warm_up + count)} calls a step" if name in calls else ""
        print(f"  {name:36} {middle:6.3f}x   quartiles {low:.2f} to {high:.2f}{called}")


if __name__ == "__main__":
    main()
