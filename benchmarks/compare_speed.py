"""Times `opscope compare` on float32 against bfloat16 recordings of the small Llama, at two lengths."""

import argparse
import multiprocessing
import statistics
import tempfile
from pathlib import Path

from usage import OPSCOPE, Usage, usage_of

OPS_PER_STEP = 1320


def record(folder: Path, steps: int, is_low: bool) -> None:
    import torch
    from workloads import WORKLOADS

    import opscope

    torch.set_num_threads(1)
    step = WORKLOADS["small"].build_step(torch.bfloat16 if is_low else None)
    with opscope.record(folder):
        for _ in range(steps):
            step()


def recorded_pair(parent: Path, ops: int) -> list[Path]:
    folders = [parent / f"{ops}-{name}" for name in ("float32", "bfloat16")]
    missing = [(folder, -(-ops // OPS_PER_STEP), folder is folders[1]) for folder in folders if not folder.exists()]
    with multiprocessing.Pool(2) as pool:
        pool.starmap(record, missing)
    return folders


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", type=int, default=1_000_000, help="at least, in each recording of the longer pair")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the recordings for the next time")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        pairs = {ops: recorded_pair(options.keep or Path(scratch), ops) for ops in (options.ops // 10, options.ops)}
        # A finding would end the work early, and makes the command, and so the benchmark, fail.
        rounds = [[usage_of([OPSCOPE, "compare", *pair]) for pair in pairs.values()] for _ in range(options.rounds)]
    for ops, usages in zip(pairs, zip(*rounds, strict=True), strict=True):
        print(f"{ops:,} ops: {Usage(*map(statistics.median, zip(*usages, strict=True)))}")
    print(
        f"Ten times the ops take {statistics.median(long.cpu / short.cpu for short, long in rounds):.1f} times as long"
    )


if __name__ == "__main__":
    main()
