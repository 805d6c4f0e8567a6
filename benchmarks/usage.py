"""What a child process cost."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

OPSCOPE = Path(sys.executable).with_name("opscope")


class Usage(NamedTuple):
    cpu: float
    elapsed: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.cpu:.2f} s of CPU, {self.elapsed:.2f} s elapsed, {self.megabytes:.0f} MB of memory"


def usage_of(command: Sequence[str | Path], expected_status: int = 0) -> Usage:
    """Ends the benchmark if the command fails. A child starts with its parent's peak memory, so keep that small."""
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if os.waitstatus_to_exitcode(status) != expected_status:
        sys.exit(f"{' '.join(map(str, command))} exited with {os.waitstatus_to_exitcode(status)}")
    return Usage(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)
