"""Diagnoses 512 ranks: copies of a real job of two, which trains the small Llama for three steps with a NaN on one."""

import argparse
import json
import multiprocessing
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from usage import OPSCOPE, usage_of


def record(rank: int, folder: Path) -> None:
    os.environ.update(RANK=str(rank), GLOO_SOCKET_IFNAME="lo")
    import torch
    from workloads import WORKLOADS

    import opscope

    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    model = WORKLOADS["small"].build_model()
    wrapped = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters())
    with opscope.record(folder / "pair"):
        for step in range(3):
            tokens = torch.randint(512, (2, 32))
            (wrapped(input_ids=tokens, labels=tokens).loss - 100 * (step == 2 and rank == 1)).sqrt().backward()
            optimizer.step()
            optimizer.zero_grad()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=512)
    ranks = parser.parse_args().ranks
    with tempfile.TemporaryDirectory() as name:
        folder, culprit = Path(name), ranks * 2 // 3
        with multiprocessing.Pool(2) as pool:
            pool.starmap(record, [(0, folder), (1, folder)])
        for rank in range(ranks):
            shutil.copytree(folder / "pair" / f"rank-{int(rank == culprit)}", folder / "run" / f"rank-{rank}")
        command = [str(OPSCOPE), "diagnose", str(folder / "run"), "--json"]
        diagnosis = json.loads(subprocess.run(command, capture_output=True).stdout)
        blamed = [finding["rank"] for finding in diagnosis["findings"]]
        print(f"{ranks} ranks, {diagnosis['ops']:,} ops: {usage_of(command, expected_status=1)}")
        print(f"The NaN is on rank {culprit}, and the blame on {blamed}")


if __name__ == "__main__":
    main()
