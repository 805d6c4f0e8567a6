"""Times the export of a graph of 100,000 nodes, each drawn on its own."""

import multiprocessing
import tempfile
from pathlib import Path

from usage import OPSCOPE, usage_of

NODES = 100_000


def record(folder: Path) -> None:
    import torch

    import opscope

    with opscope.record(folder):
        x = torch.ones(1, requires_grad=True)
        for _ in range(NODES):
            x = x.neg()
        x.backward()


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        run, file = Path(name, "run"), Path(name, "graph.dot")
        with multiprocessing.Pool(1) as pool:
            pool.apply(record, [run])
        for view in ([], ["--forward"], ["--backward"]):
            command = [str(OPSCOPE), "graph", str(run), *view, "--detail", "ops", "--no-fold", "-o", str(file)]
            print(f"{' '.join(view) or 'both':10}  {min(usage_of(command) for _ in range(3))}")


if __name__ == "__main__":
    main()
