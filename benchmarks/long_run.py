"""Records 20,000 steps within a size limit, with a NaN in the last, and watches the disk and the memory."""

import os
import tempfile
from pathlib import Path

import torch
from torch import nn

import opscope

STEPS = 20_000
LIMIT = 50_000_000


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def main() -> None:
    torch.set_num_threads(1)
    model = nn.TransformerEncoderLayer(16, 2, 32)
    optimizer = torch.optim.AdamW(model.parameters())
    with tempfile.TemporaryDirectory() as run:
        with opscope.record(run, max_size=LIMIT):
            for step in range(1, STEPS + 1):
                optimizer.zero_grad()
                (model(torch.randn(4, 2, 16)).square().mean() - 100 * (step == STEPS)).sqrt().backward()
                optimizer.step()
                if step % 2500 == 0:
                    size = sum(file.stat().st_size for file in Path(run).rglob("*.*"))
                    print(f"{step:6} steps: {size / LIMIT:.0%} of the limit, {resident_megabytes():.1f} MB resident")
        print(opscope.diagnose(run).text().splitlines()[0])


if __name__ == "__main__":
    main()
