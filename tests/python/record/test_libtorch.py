"""The example in C++, built against the installed CMake package."""

import shutil
import subprocess

import torch
from support import REPOSITORY, cli, line_in

import opscope

EXAMPLE = REPOSITORY / "examples" / "libtorch"


def test_a_libtorch_program_is_recorded_and_diagnosed(run, tmp_path, monkeypatch):
    # It takes a minute to compile, in a folder that has another name each time.
    monkeypatch.setenv("CMAKE_CXX_COMPILER_LAUNCHER", shutil.which("ccache") or "")
    monkeypatch.setenv("CCACHE_BASEDIR", str(tmp_path))
    monkeypatch.setenv("CCACHE_NOHASHDIR", "1")
    build = tmp_path / "build"
    prefixes = f"{torch.utils.cmake_prefix_path};{opscope.cmake_prefix_path()}"
    for arguments in (["-S", EXAMPLE, "-B", build, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefixes}"], ["--build", build]):
        done = subprocess.run(["cmake", *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    assert subprocess.run([build / "train"], capture_output=True, check=True).stdout == b""

    cli("run", "-o", run, "--", build / "train")
    (finding,) = opscope.diagnose(run).findings
    line = (EXAMPLE / "train.cpp").read_text().splitlines().index("  return squares.sqrt();") + 1
    assert (finding.cause, finding.step, line_in(finding.details["stack"], "train.cpp")) == (
        "singular_gradient",
        5,
        line,
    )
    vitals = opscope.vitals(run)["rank 0"]
    assert (vitals["Data.pairs"], vitals["Data.batches_done"]) == ("32 in each of 8 batches", "8")
    assert opscope.memory(run).categories["parameters"] == 4 * (17 * 64 + 65 * 8)
