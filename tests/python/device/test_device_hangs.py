"""Collectives that return once they are queued, as NCCL's do. The ranks' calls then look alike, whoever hangs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import OPSCOPE, line_in, write_script

import opscope

# The backend moves no data. A rank's device stops where a real collective, or a kernel, would not end.
PROGRAM = """
    import os, signal, sys, time
    import torch, torch.distributed as dist
    from devices import open_device
    from torch.testing._internal.distributed import fake_pg

    device, case, rank = open_device(sys.argv[1]), sys.argv[2], int(os.environ["RANK"])
    if torch.__version__ < "2.10":  # it has no autograd fallback for a backend's collectives
        library = torch.library.Library("c10d", "IMPL")
        library.impl("allreduce_", torch.library.fallthrough_kernel, "AutogradPrivateUse1")
    dist.Backend.register_backend("queued", fake_pg._create_fake_pg, extended_api=True, devices=["cpu", device.name])
    dist.init_process_group("queued", store=fake_pg.FakeStore(), rank=rank, world_size=2)
    groups = [dist.new_group([0, 1]), dist.new_group([0, 1])]
    x = torch.ones(8, device=device.name)
    for group in groups:
        dist.all_reduce(x, group=group)
    hold = device.held_back(seconds=6)
    first, second = groups[::-1] if case == "order" and rank == 1 else groups
    if case == "kernel" and rank == 1:
        hold.__enter__()
    dist.all_reduce(x, group=first)
    if case in ("order", "link") or (case, rank) == ("kernel", 0):
        hold.__enter__()
    dist.all_reduce(x, group=second)
    time.sleep(3)
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.parametrize(
    ("case", "cause", "late_ranks"),
    [
        ("order", "deadlock", [1]),
        ("kernel", "not_reached_on_device", [1]),
        ("link", "not_completed", []),
        ("", None, []),
    ],
)
def test_a_hang_is_found_by_what_the_devices_have_reached(case, cause, late_ranks, device, run, tmp_path):
    script = write_script(tmp_path, PROGRAM)
    launcher = write_script(
        tmp_path,
        """
        import os, subprocess, sys
        ranks = [os.environ | {"RANK": rank, "WORLD_SIZE": "2"} for rank in "01"]
        for process in [subprocess.Popen([sys.executable, *sys.argv[1:]], env=rank) for rank in ranks]:
            process.wait()
        """,
        "launch.py",
    )
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    command = [OPSCOPE, "run", "-o", run, "--", sys.executable, launcher, script, device.name, case]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert "Traceback" not in done.stderr, done.stderr
    hangs = [finding for finding in opscope.diagnose(run).findings if finding.kind == "missed_collective"]
    assert [(hang.cause, hang.details["ranks"]) for hang in hangs] == ([(cause, late_ranks)] if cause else [])
    first_call = script.read_text().splitlines().index("dist.all_reduce(x, group=first)") + 1
    assert all(line_in(hang.details["stack"], script) == first_call for hang in hangs)
