"""Runs the GPU kit's tests and benchmarks in under ten minutes, and writes result.txt and a log for each stage.

It needs torch, transformers, pytest-xdist, pip and a C++ compiler, but no network. It installs into a temporary
folder. Without a GPU it rehearses the same stages on the CPU and on the tests' simulated device.
"""

import argparse
import contextlib
import os
import platform
import signal
import site
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from pathlib import Path
from typing import NamedTuple

KIT = Path(__file__).resolve().parent
TESTS = ["device", "kernels", "record/test_devices.py", "record/test_aten_digest.py", "record/test_composite_ops.py"]
SECONDS = 570
DESCRIBE_TORCH = """
import torch
print("torch", torch.__version__, "on", torch.cuda.get_device_name() if torch.cuda.is_available() else "the CPU")
"""


class Stage(NamedTuple):
    name: str
    command: list[str]
    seconds_kept_back: int  # for the stages after it
    lines_shown: int


def make_environment(folder: Path) -> Path:
    """Return a Python that has this one's packages, even if this one is itself a virtual environment."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder, "platbase": folder}))
    (packages / "outer.pth").write_text("".join(f"{path}\n" for path in site.getsitepackages()))
    return folder / "bin" / "python"


def stages(python: Path, has_gpu: bool) -> list[Stage]:
    device = ["--device", "cuda" if has_gpu else "cpu"]
    install = [sys.executable, "-m", "pip", "--python", str(python), "install", "--no-index", "--no-deps", "-qI"]
    workers = min(6, len(os.sched_getaffinity(0)))
    pytest = [str(python), "-m", "pytest", "-q", "-rfE", "--tb=short", "-pno:cacheprovider", f"-n{workers}"]
    tests = ["-m", "gpu" if has_gpu else "not gpu", *(f"tests/python/{name}" for name in TESTS)]
    return [
        Stage("install", [*install, *map(str, sorted(KIT.glob("wheels/*.whl")))], 500, 0),
        Stage("adapter", [str(python.with_name("opscope")), "setup"], 400, 0),
        Stage("tests", [*pytest, *tests], 180 if has_gpu else 40, 25),
        Stage("digest", [str(python), "benchmarks/gpu_digest.py", *device], 110 if has_gpu else 25, 40),
        Stage("overhead", [str(python), "benchmarks/gpu_overhead.py", *device], 0, 10),
    ]


def run(stage: Stage, log: Path, deadline: float) -> str:
    """Return how it ended."""
    with log.open("w") as file:
        environment = os.environ | {"PYTHONUNBUFFERED": "1"}
        process = subprocess.Popen(
            stage.command, cwd=KIT, env=environment, stdout=file, stderr=subprocess.STDOUT, start_new_session=True
        )
    try:
        status = process.wait(max(1.0, deadline - stage.seconds_kept_back - time.monotonic()))
    except subprocess.TimeoutExpired:
        return "ran out of time"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    return "passed" if status == 0 else f"failed with status {status}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=KIT / "results", help="the folder for the results")
    output = parser.parse_args().output
    output.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + SECONDS
    machine = subprocess.run([sys.executable, "-c", DESCRIBE_TORCH], stdout=subprocess.PIPE, text=True, check=True)
    commit = (KIT / "commit.txt").read_text().strip()
    report = [f"opscope {commit}, Python {platform.python_version()}, {machine.stdout.strip()}"]
    has_passed = True
    with tempfile.TemporaryDirectory() as folder:
        for stage in stages(make_environment(Path(folder)), has_gpu=not report[0].endswith("the CPU")):
            log, start = output / f"{stage.name}.log", time.monotonic()
            ending = run(stage, log, deadline)
            shown = stage.lines_shown if ending == "passed" else max(stage.lines_shown, 10)
            lines = [line for line in log.read_text(errors="replace").splitlines() if not line.endswith("%]")]
            report += ["", f"{stage.name}: {ending} after {time.monotonic() - start:.0f} s"]
            report += [f"  {line[:160]}" for line in lines[max(0, len(lines) - shown) :]]
            (output / "result.txt").write_text("\n".join(report) + "\n")
            has_passed &= ending == "passed"
            if not has_passed and stage.lines_shown == 0:
                break
    print("\n".join(report))
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
