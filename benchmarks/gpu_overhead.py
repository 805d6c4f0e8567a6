"""Times the digest kernel against a plain reduction, and a training step with and without recording, on a GPU."""

import contextlib
import os
import statistics
import tempfile
import time
from collections.abc import Callable

import torch
from workloads import WORKLOADS

import opscope


def seconds(work: Callable[[], object], way: str | None, count: int) -> float:
    os.environ["OPSCOPE_DEVICE_DIGEST"] = way or ""
    with tempfile.TemporaryDirectory() as run, contextlib.nullcontext() if way is None else opscope.record(run):
        for _ in range(3):
            work()
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(count):
            work()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / count


def main() -> None:
    torch.set_default_device("cuda")
    for dtype in (torch.float32, torch.bfloat16):
        tensor = torch.randn((1 << 30) // dtype.itemsize, dtype=dtype)
        digest = seconds(tensor.neg_, "kernel", 20) - seconds(tensor.neg_, None, 20)
        print(
            f"{dtype}: {tensor.nbytes / digest / 1e9:.0f} GB/s, {seconds(tensor.sum, None, 20) / digest:.0%} of sum()"
        )
    for name, workload in WORKLOADS.items():
        step = workload.build_step()
        for way in ("off", "kernel", "aten"):
            ratio = statistics.median(seconds(step, way, 3) / seconds(step, None, 3) for _ in range(5))
            print(f"{name}, {way}: {ratio:.2f}x")


if __name__ == "__main__":
    main()
