"""`opscope setup`: builds the adapter, tries it on a tiny model, and says what is missing."""

import importlib.util
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from opscope import _adapter, diagnose
from opscope._core import Error

FAULTY_LINE = "scores.sqrt().sum().backward()"
PROGRAM = f"""
import sys, torch
scores = torch.nn.Linear(4, 4, device=sys.argv[1])(torch.ones(2, 4, device=sys.argv[1])) - 100
{FAULTY_LINE}
"""


def try_recording(device: str, already_said: str) -> None:
    """Through `opscope run`, whose way into the program's Python can fail too."""
    with tempfile.TemporaryDirectory() as folder:
        script, run = Path(folder, "tiny.py"), Path(folder, "run")
        script.write_text(PROGRAM)
        command = [sys.executable, "-P", "-m", "opscope", "run", "-o", str(run), str(script), device]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        findings = diagnose(run).findings if done.returncode == 0 and any(run.glob("rank-*")) else []
    if [frame.source for finding in findings for frame in finding.stack[:1]] != [FAULTY_LINE]:
        raise Error(f"a NaN in a tiny model on {device} was not traced to its line. The run said:\n{done.stderr}")
    for line in done.stderr.splitlines():
        if line.startswith("opscope: warning") and line != already_said:
            print(line, file=sys.stderr)


def check() -> None:
    if importlib.util.find_spec("torch") is None:
        raise Error(f"torch is missing from {sys.executable}. Recording needs it; reading and planning do not")
    import torch

    print(f"Python {platform.python_version()}, torch {torch.__version__}", flush=True)
    warning = _adapter.warn_of_untested_torch()
    adapter = _adapter.cached_adapter()[0]
    try_recording("cpu", warning)
    print("Recording works on the CPU.", flush=True)
    if torch.cuda.is_available():
        try_recording("cuda", warning)
        print(f"Recording works on {torch.cuda.get_device_name()}.")
    else:
        print("torch sees no GPU here, so none was tried.")
    if shutil.which("dot") is None:
        print("Graphviz is missing, which only `opscope graph` needs for pictures: apt-get or dnf install graphviz")
    if importlib.util.find_spec("tensorboard") is None:
        print("TensorBoard is missing, which only `opscope tensorboard` needs: pip install tensorboard")
    # Last, where scripts look for the path.
    print(f"The torch adapter is ready: {adapter}")


def main() -> int:
    try:
        check()
    except (Error, ImportError, OSError, RuntimeError) as error:
        print(f"opscope: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
