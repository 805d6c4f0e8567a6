"""Times compare_accuracy from two logs to the finished workbook: opscope's, and Paddle's if given its Python."""

import argparse
import random
import re
import sys
import tempfile
from pathlib import Path

from usage import usage_of

SAMPLE = Path(__file__).parents[1] / "tests/python/dumps/fixtures/fp32/worker_cpu"
LINE = re.compile(r"(.*), max=(\S+), min=(\S+), mean=(\S+)")
CALL = "import sys; from {} import compare_accuracy; compare_accuracy(*sys.argv[1:])"


def write_logs(folder: Path, lines: int) -> None:
    """Repeats a real log with fresh numbers, since repeated ones would compress unrealistically well."""
    sample = [(head, [float(number) for number in rest]) for head, *rest in LINE.findall(SAMPLE.read_text())]
    numbers = random.Random(0)
    for run in ("fp32", "fp16"):
        (folder / run).mkdir()
    with (folder / "fp32/worker_cpu").open("w") as full, (folder / "fp16/worker_cpu").open("w") as half:
        for index in range(lines):
            head, statistics = sample[index % len(sample)]
            size = numbers.uniform(0.5, 2)
            for log, dtype, factor in ((full, "fp32", size), (half, "fp16", size * numbers.uniform(0.9995, 1.0005))):
                high, low, mean = (number * factor for number in statistics)
                log.write(f"{head.replace('fp32', dtype)}, max={high:e}, min={low:e}, mean={mean:e}\n")


def measure(python: str, module: str, folder: Path) -> float:
    workbook = folder / f"{module}.xlsx"
    command = [python, "-c", CALL.format(module), str(folder / "fp32"), str(folder / "fp16"), str(workbook)]
    usage = usage_of(command)
    print(f"{module}: {usage}, a workbook of {workbook.stat().st_size / 1e6:.0f} MB", flush=True)
    return usage.cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=1_000_000, help="in each of the two logs")
    parser.add_argument("--paddle-python", help="a Python that has paddlepaddle and xlsxwriter")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        write_logs(Path(name), options.lines)
        ours = measure(sys.executable, "opscope", Path(name))
        if options.paddle_python:
            theirs = measure(options.paddle_python, "paddle.amp.debugging", Path(name))
            print(f"opscope is {theirs / ours:.1f} times as fast, by CPU time")


if __name__ == "__main__":
    main()
