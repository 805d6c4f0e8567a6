"""Times `opscope diagnose` on a million ops of the small Llama, and in turns another build's if one is given."""

import argparse
import multiprocessing
import statistics
import tempfile
from pathlib import Path

from compare_speed import record_ops
from usage import Usage, usage_of

import opscope

# Without the script that starts it, which takes a tenth of a second.
BINARY = Path(opscope.__file__).parent / "bin" / "opscope"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--against", type=Path, help="bin/opscope in the package of another build")
    options = parser.parse_args()
    programs = [BINARY, *filter(None, [options.against])]
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch) / "run"
        with multiprocessing.Pool(1) as pool:
            pool.apply(record_ops, (run, options.ops, False))
        rounds = [[usage_of([program, "diagnose", run]) for program in programs] for _ in range(options.rounds)]
    for program, usages in zip(programs, zip(*rounds, strict=True), strict=True):
        print(f"{program}: {Usage(*map(statistics.median, zip(*usages, strict=True)))}")
    if options.against:
        print(f"This build takes {statistics.median(own.cpu / other.cpu for own, other in rounds):.2f} times as long")


if __name__ == "__main__":
    main()
