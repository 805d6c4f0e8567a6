"""The way to the package's C++ parts: the console script, which becomes the program, and the CMake package."""

import os
import signal
import sys
from pathlib import Path


def cmake_prefix_path() -> str:
    """Return the folder to add to CMAKE_PREFIX_PATH for `find_package(opscope)`."""
    return str(Path(__file__).parent)


def main() -> None:
    program = Path(__file__).parent / "bin" / "opscope"
    # Python ignores these two, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execve(program, ["opscope", *sys.argv[1:]], {**os.environ, "OPSCOPE_PYTHON": sys.executable})
