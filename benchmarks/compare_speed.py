"""Times `opscope compare` at two sizes each: of a run's length, its parameters, and the models that it builds."""

import argparse
import multiprocessing
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

from usage import OPSCOPE, Usage, usage_of

OPS_PER_STEP = 1320

Recorder = Callable[[Path, int, bool], None]


def record_ops(folder: Path, ops: int, is_low: bool) -> None:
    """Records the small Llama."""
    import torch
    from workloads import WORKLOADS

    import opscope

    torch.set_num_threads(1)
    step = WORKLOADS["small"].build_step(torch.bfloat16 if is_low else None)
    with opscope.record(folder, max_size="8GB"):
        for _ in range(-(-ops // OPS_PER_STEP)):
            step()


def record_layers(folder: Path, models: int, layers: int, is_low: bool) -> None:
    import torch

    import opscope

    torch.set_num_threads(1)
    torch.manual_seed(0)
    with opscope.record(folder):
        for _ in range(models):
            model = torch.nn.ModuleList(torch.nn.Linear(8, 8) for _ in range(layers))
            model.forward = lambda x, model=model: sum(layer(x).float().square().mean() for layer in model)
            optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
            for _ in range(2):
                with torch.autocast("cpu", enabled=is_low):
                    loss = model(torch.randn(4, 8))
                loss.backward()
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
                optimizer.step()
                optimizer.zero_grad()


def record_parameters(folder: Path, parameters: int, is_low: bool) -> None:
    record_layers(folder, 1, parameters // 2, is_low)


def record_models(folder: Path, models: int, is_low: bool) -> None:
    record_layers(folder, models, 2, is_low)


def recorded_pair(parent: Path, size: int, record: Recorder = record_ops) -> list[Path]:
    folders = [parent / f"{size}-{name}" for name in ("float32", "bfloat16")]
    missing = [(folder, size, folder is folders[1]) for folder in folders if not folder.exists()]
    with multiprocessing.Pool(2) as pool:
        pool.starmap(record, missing)
    return folders


def time_growth(parent: Path, what: str, record: Recorder, most: int, round_count: int) -> None:
    pairs = {size: recorded_pair(parent / what, size, record) for size in (most // 10, most)}
    # A finding would end the work early, and makes the command, and so the benchmark, fail.
    rounds = [[usage_of([OPSCOPE, "compare", *pair]) for pair in pairs.values()] for _ in range(round_count)]
    for size, usages in zip(pairs, zip(*rounds, strict=True), strict=True):
        print(f"{size:,} {what}: {Usage(*map(statistics.median, zip(*usages, strict=True)))}")
    growth = statistics.median(long.cpu / short.cpu for short, long in rounds)
    print(f"Ten times the {what} take {growth:.1f} times as long")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="A size of 0 leaves that measurement out.")
    parser.add_argument("--ops", type=int, default=1_000_000, help="at least, in each recording of the longer pair")
    parser.add_argument("--parameters", type=int, default=10_000, help="under a foreach optimizer")
    parser.add_argument("--models", type=int, default=2_000, help="which all have the same names")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the recordings for the next time")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for what, record in (("ops", record_ops), ("parameters", record_parameters), ("models", record_models)):
            if most := getattr(options, what):
                time_growth(options.keep or Path(scratch), what, record, most, options.rounds)


if __name__ == "__main__":
    main()
