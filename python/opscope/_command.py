"""The `opscope` console script, which becomes the C++ program."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).parent / "bin" / "opscope"
    # Python ignores these two, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execve(program, ["opscope", *sys.argv[1:]], {**os.environ, "OPSCOPE_PYTHON": sys.executable})
