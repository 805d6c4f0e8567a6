"""A recording that lacks something never gets a plain all-clear, and one that is merely in use gets no warning."""

import shutil
import signal
import subprocess
import sys

import pytest
import torch
from support import OPSCOPE, cli, strict_json, write_script
from warm import warm_python

import opscope

TRAINING = """
    import os, sys, torch
    torch.manual_seed(0)
    model = torch.nn.Linear(4, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(int(sys.argv[1])):
        loss = model(torch.ones(4)).square().sum()
        if step == 78 and "nan" in sys.argv:
            loss = loss + (loss * 0).log() * 0
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    if "kill" in sys.argv:
        os.kill(os.getpid(), 15)
"""


@pytest.fixture(scope="module", params=["finish", "kill"])
def original(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    status = -signal.SIGTERM if request.param == "kill" else 0
    run = folder / request.param
    cli("run", "-o", run, "--max-size", "1MB", write_script(folder, TRAINING), 80, request.param, expect=status)
    return run


@pytest.fixture
def copy(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


def warnings_of(run):
    return " ".join(opscope.diagnose(run).to_dict()["warnings"])


@pytest.mark.parametrize(
    ("lost", "words"),
    [
        (slice(0, 1), "the ops before step"),
        (slice(1, 2), "the ops between steps"),
        (slice(-1, None), "the ops after step"),
    ],
)
def test_a_missing_step_file_is_named(original, copy, lost, words):
    assert "lacks" not in warnings_of(copy)
    files = sorted(copy.glob("rank-0/steps-*"))
    assert len(files) >= 3
    for file in files[lost]:
        file.unlink()
    assert f"rank-0 lacks {words}" in warnings_of(copy)
    assert opscope.diagnose(copy).to_dict()["partial"] is True
    assert opscope.compare(original, copy).to_dict()["partial"] is True


def test_a_loss_that_went_wrong_outside_the_recorded_steps_is_told(tmp_path):
    cli("run", "-o", tmp_path / "run", "--steps", "2:4", write_script(tmp_path, TRAINING), 80, "nan", warm=True)
    (finding,) = opscope.diagnose(tmp_path / "run").findings
    assert (finding.kind, finding.cause, finding.step) == ("nan", "not_recorded", 78)
    assert "lacks" not in warnings_of(tmp_path / "run")


def test_a_missing_rank_is_told(original, tmp_path):
    run = tmp_path / "run"
    for rank in range(2):
        cli("run", "-o", run, original.parent / "train.py", 3, env={"RANK": str(rank), "WORLD_SIZE": "2"}, warm=True)
    assert warnings_of(run) == warnings_of(run / "rank-1") == ""

    copy = shutil.copytree(run, tmp_path / "copy")
    (copy / "rank-1" / "steps-00000000.ops").unlink()
    assert "rank-1 lacks all its ops" in warnings_of(copy)
    assert opscope.compare(run, copy).verdict == "inconclusive"
    shutil.rmtree(copy / "rank-1")
    assert warnings_of(copy) == "the job had 2 ranks, and the recording has only rank 0"


@pytest.mark.parametrize("text", ["signal 1", "", "\0" * 10, "sigmal 15\n"])
def test_a_damaged_exit_file_names_no_cause(original, copy, text):
    (copy / "rank-0" / "exit.txt").write_text(text)
    done = cli("vitals", copy, "--json")
    assert "exit.txt is damaged" in done.stderr
    vitals = strict_json(done.stdout)["processes"][0]["vitals"]
    assert vitals["Run.state"] == {"finish": "finished", "kill": "unknown"}[original.name]
    assert "Run.signal" not in vitals


def test_an_exception_is_kept_though_the_program_then_hangs(tmp_path):
    script = """
        import os, threading, torch
        torch.ones(2) + 1
        def outlive_the_program():
            threading.main_thread().join()
            os.kill(os.getpid(), 9)
        threading.Thread(target=outlive_the_program).start()
        raise ValueError("boom, token=abc")
    """
    cli("run", "-o", tmp_path / "run", write_script(tmp_path, script), expect=-signal.SIGKILL)
    vitals = strict_json(cli("vitals", tmp_path / "run", "--json").stdout)["processes"][0]["vitals"]
    assert vitals["Run.error"] == "ValueError: boom, token=***"


def test_a_job_that_drops_old_steps_can_be_read_all_along(tmp_path):
    run = tmp_path / "run"
    program = [warm_python(), write_script(tmp_path, TRAINING), "8000"]
    command = [OPSCOPE, "run", "-o", run, "--max-size", "1MB", "--", *program]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as job:
        while job.poll() is None:
            if len(list(run.glob("rank-0/steps-*"))) > 1:
                assert "only up to byte" not in warnings_of(run)
    assert job.returncode == 0
    assert "--max-size" in warnings_of(run)


def test_a_recording_that_is_just_ending_is_not_called_damaged(tmp_path):
    reader = """
        import pathlib, sys, opscope
        folder = pathlib.Path(sys.argv[1])
        print("ready", flush=True)
        while not (folder / "done").exists():
            for run in sorted(folder.glob("run-*"))[-1:]:
                try:
                    print(*opscope.diagnose(run).to_dict()["warnings"], sep="\\n", file=sys.stderr)
                except opscope.Error:
                    pass  # it has no op yet
    """
    told = tmp_path / "told"
    command = [sys.executable, write_script(tmp_path, reader), tmp_path]
    with told.open("w") as log, subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as reading:
        reading.stdout.readline()
        for number in range(100):
            with opscope.record(tmp_path / f"run-{number:03}"):
                torch.ones(2) + 1
        (tmp_path / "done").touch()
    assert reading.returncode == 0
    assert {line.partition(":")[0] for line in told.read_text().splitlines()} <= {
        "",
        "the recording of rank 0 has no end",
    }
