"""torch's own CUDA allocator, over a runtime that only hands out addresses, so that no GPU is needed."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import line_in, write_script

import opscope

MIB = 1 << 20
PROGRAM = """\
import contextlib, sys, torch, opscope

def allocate(mebibytes):
    return torch.empty(mebibytes << 20, dtype=torch.uint8, device="cuda")

older = allocate(2)
torch.cuda.memory._record_memory_history(stacks="python")
with opscope.record(sys.argv[1]):
    older.view(2, -1)
    del older
    kept = allocate(1)
    torch.UntypedStorage(5 << 20, device="cuda")
    with contextlib.suppress(torch.OutOfMemoryError):
        kept.new_empty(1 << 40)
(history,) = torch.cuda.memory._snapshot()["device_traces"]
print(*(entry["size"] >> 20 for entry in history if entry["action"] == "alloc"))
"""


@pytest.mark.skipif(torch.version.cuda is None or torch.cuda.is_available(), reason="needs a CUDA build and no GPU")
def test_its_events_are_followed_beside_the_programs_own_history(run, tmp_path):
    runtime, source = tmp_path / "runtime.so", Path(__file__).with_name("idle_cuda_runtime.cpp")
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    subprocess.run([*compiler, "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", source, "-o", runtime], check=True)
    script = write_script(tmp_path, PROGRAM)
    environment = os.environ | {"LD_PRELOAD": str(runtime), "OPSCOPE_DEVICE_DIGEST": "off"}
    done = subprocess.run([sys.executable, script, run], env=environment, capture_output=True, text=True, timeout=600)
    assert done.stdout == "1 5\n", done.stderr
    memory = opscope.memory(run)
    assert memory.peak_bytes == 6 * MIB
    (finding,) = memory.findings
    assert (finding.details["requested_bytes"], line_in(finding.details["stack"], script)) == (MIB * MIB, 14)
    assert "workspaces" not in memory.text()
