"""Times `diagnose`, `graph`, `memory` and `report` on 1 GiB of the small Llama that ends in a NaN, and on a tenth."""

import argparse
import contextlib
import multiprocessing
import statistics
import tempfile
from pathlib import Path

from diagnose_speed import BINARY
from usage import Usage, usage_of

GIB = 1 << 30


def record_until(folder: Path, size: int) -> None:
    """Trains until the recording has this size, and then takes the root of a negative number."""
    import torch
    from workloads import WORKLOADS

    import opscope

    torch.set_num_threads(1)
    small = WORKLOADS["small"]
    model = small.build_model()
    optimizer = torch.optim.AdamW(model.parameters())
    with opscope.record(folder, max_size="64GB"):
        is_last = False
        while not is_last:
            is_last = sum(file.stat().st_size for file in folder.glob("*/steps-*")) >= size
            tokens = torch.randint(small.vocabulary, (small.batch, small.length))
            (model(input_ids=tokens, labels=tokens).loss - 100 * is_last).sqrt().backward()
            optimizer.step()
            optimizer.zero_grad()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bytes", type=int, default=GIB)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder that holds the recordings from one time to the next")
    parser.add_argument("--program", type=Path, default=BINARY, help="bin/opscope in the package of another build")
    options = parser.parse_args()
    with contextlib.nullcontext(options.keep) if options.keep else tempfile.TemporaryDirectory() as scratch:
        runs = {Path(scratch) / str(size): size for size in (options.bytes // 10, options.bytes)}
        with multiprocessing.Pool(1) as pool:
            pool.starmap(record_until, [(run, size) for run, size in runs.items() if not run.exists()])
        commands: dict[str, tuple[list[str | Path], int]] = {
            "diagnose": ([], 1),
            "graph": (["-o", Path(scratch) / "graph.dot"], 0),
            "memory": ([], 0),
            "report": (["-o", Path(scratch) / "report.html"], 0),
        }
        for name, (arguments, status) in commands.items():
            rounds = [
                [usage_of([options.program, name, run, *arguments], status) for run in runs]
                for _ in range(options.rounds)
            ]
            tenth, whole = (Usage(*map(statistics.median, zip(*own, strict=True))) for own in zip(*rounds, strict=True))
            print(f"{name}: {whole}\n  a tenth: {tenth}\n  ratio of CPU times: {whole.cpu / tenth.cpu:.1f}")


if __name__ == "__main__":
    main()
