"""Times a step that touches 32 rows of a table of 1 GiB, with and without recording.

The two take turns within one process, on one thread, and the figures are medians of CPU time. The memory is how much
more the process holds at the end of a recording than before it.
"""

import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import nn

import opscope

ROWS, WIDTH, BATCH = 1 << 21, 128, 32
ROUNDS, STEPS, WARM_UP = 3, 20, 3

Step = Callable[[], None]


def step_with(batch_of: Callable[[torch.Tensor], torch.Tensor], *optimizers: torch.optim.Optimizer) -> Step:
    head = nn.Linear(WIDTH, 1)
    optimizers += (torch.optim.SGD(head.parameters(), lr=0.01),)
    rows = torch.randint(ROWS, (BATCH,))

    def step() -> None:
        head(batch_of(rows)).square().mean().backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()

    return step


def memory_map(scratch: Path) -> Step:
    table = np.memmap(scratch / "table", np.float32, "w+", shape=(ROWS, WIDTH))
    return step_with(lambda rows: torch.from_numpy(table)[rows])


def sparse_gradients(scratch: Path) -> Step:
    embedding = nn.Embedding(ROWS, WIDTH, sparse=True)
    return step_with(embedding, torch.optim.SGD(embedding.parameters(), lr=0.01))


def memory_bank(scratch: Path) -> Step:
    bank = torch.rand(ROWS, WIDTH)
    return step_with(lambda rows: bank.index_copy_(0, rows, torch.rand(BATCH, WIDTH))[rows])


def seconds_of_steps(step: Step) -> list[float]:
    seconds = []
    for _ in range(WARM_UP + STEPS):
        start = time.process_time()
        step()
        seconds.append(time.process_time() - start)
    return seconds[WARM_UP:]


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def measure(build: Callable[[Path], Step], scratch: Path) -> None:
    step = build(scratch)
    plain: list[float] = []
    recorded: list[float] = []
    growth = 0
    for _ in range(ROUNDS):
        plain += seconds_of_steps(step)
        before = resident_bytes()
        with opscope.record(scratch / "run", overwrite=True):
            recorded += seconds_of_steps(step)
            growth = max(growth, resident_bytes() - before)
    print(
        f"{build.__name__:17} {statistics.median(recorded) * 1000:6.2f} ms recorded, "
        f"{statistics.median(plain) * 1000:.2f} ms plain; {growth / 1e6:.0f} MB more"
    )


def main() -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        for build in (memory_map, sparse_gradients, memory_bank):
            measure(build, Path(scratch))


if __name__ == "__main__":
    main()
