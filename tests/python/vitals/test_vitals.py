"""Vitals: the program's own, the built-in ones, and their survival."""

import os
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from support import OPSCOPE, cli, strict_json, write_script
from torch import nn
from torch.utils.data import DataLoader, Dataset
from warm import warm_python

import opscope

TRAINING = """
import ctypes, os, signal, sys, torch, opscope

def train(steps):
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(steps):
        model(torch.ones(2, 4)).square().mean().backward()
        optimizer.step()
        opscope.set_vital("Job", "step", step)
"""


def vitals_of(run):
    return opscope.vitals(run)["rank 0"]


def python(source, **variables):
    environment = {**os.environ, "OPSCOPE_VITAL": "", "TORCH_VITAL": "", **variables}
    return subprocess.run([sys.executable, "-c", source], env=environment, capture_output=True, text=True, check=True)


SETTING = """
import opscope
done = [opscope.set_vital(*vital) for vital in (("B", "x", 1), ("A", "y", "two\\nlines"), ("B", "x", 2.5))]
print(opscope.vitals_enabled(), done, len(opscope.read_vitals()))
"""


@pytest.mark.parametrize("variable", ["OPSCOPE_VITAL", "TORCH_VITAL"])
def test_vitals_are_printed_at_exit_without_a_recording(variable):
    lines = "[TORCH_VITAL] A.y\t\t two\\nlines\n[TORCH_VITAL] B.x\t\t 2.5\n"
    assert python(SETTING, **{variable: "0"}).stdout == f"True [True, True, True] {len(lines)}\n{lines}"


def test_vitals_are_off_by_default():
    assert python(SETTING).stdout == "False [False, False, False] 0\n"


class SlowData(Dataset):
    def __len__(self):
        return 12

    def __getitem__(self, index):
        time.sleep(0.005)
        return torch.full((4,), index / 10)


def test_built_in_vitals_tell_of_the_training(run, monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    monkeypatch.setenv("TORCH_HUB_TOKEN", "not-for-the-record")
    losses = []
    with opscope.record(run):
        torch.manual_seed(7)
        np.random.seed(8)
        random.seed(9)
        model = nn.Linear(4, 3)
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.02)
        for batch in DataLoader(SlowData(), batch_size=2):
            optimizer.zero_grad()
            with torch.autocast("cpu", torch.bfloat16):
                loss = model(batch).float().square().mean()
            loss.backward()
            norm = nn.utils.clip_grad_norm_(model.parameters(), 0.01)
            optimizer.step()
            losses.append(loss.item())
        assert vitals_of(run)["Run.state"] == "running"
        assert "[TORCH_VITAL] Training.steps\t\t 6\n" in opscope.read_vitals()
    assert not opscope.vitals_enabled()
    vitals = strict_json(cli("vitals", run, "--json").stdout)["processes"][0]["vitals"]
    expected = {
        "Run.state": "finished",
        "Training.steps": "6",
        "Version.torch": torch.__version__,
        "Version.opscope": opscope.__version__,
        "Version.numpy": np.__version__,
        "CUDA.used": "False",
        "Dataloader.enabled": "True",
        "Dataloader.batches": "6",
        "Dataloader.batch_size": "2",
        "Settings.seed": "7",
        "Settings.numpy_seed": "8",
        "Settings.python_seed": "9",
        "Settings.autocast": "cpu torch.bfloat16",
        "Settings.deterministic_algorithms": "False",
        "Settings.tf32_matmul": "False",
        "Optimizer.type": "AdamW",
        "Optimizer.lr": "0.02",
        "Environment.CUBLAS_WORKSPACE_CONFIG": ":4096:8",
    }
    assert {key: vitals[key] for key in expected} == expected
    assert float(vitals["Training.first_loss"]) == pytest.approx(losses[0])
    assert float(vitals["Training.loss"]) == pytest.approx(losses[-1])
    assert float(vitals["Training.gradient_norm"]) == pytest.approx(norm.item(), rel=1e-5)
    assert 0.06 <= float(vitals["Dataloader.wait_seconds"]) <= float(vitals["Run.seconds"])
    times = [float(vitals[f"Training.step_seconds_{name}"]) for name in ("p50", "p90", "p99", "max")]
    assert times == sorted(times) and times[0] >= 0.01
    assert not any(b"not-for-the-record" in file.read_bytes() for file in run.rglob("*.*"))
    assert cli("vitals", run).stdout.startswith("rank 0 finished after 6 steps.\n")


@pytest.mark.parametrize("fused", [False, True])
def test_loss_scale_is_taken_out_and_skipped_steps_are_counted(run, fused):
    model, scaler = nn.Linear(4, 1), torch.amp.GradScaler("cpu", init_scale=1024)
    optimizer = torch.optim.Adam(model.parameters(), fused=fused)
    with opscope.record(run):
        for step in range(5):
            optimizer.zero_grad()
            loss = model(torch.ones(2, 4)).square().mean() * (float("inf") if step in (1, 2) else 1)
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
    vitals = vitals_of(run)
    assert (vitals["Training.steps"], vitals["Training.skipped_steps"]) == ("5", "2")
    assert (vitals["Training.loss_scale"], vitals["Training.first_nonfinite_loss_step"]) == ("256", "1")
    assert float(vitals["Training.loss"]) == pytest.approx(loss.item())
    norm = nn.utils.get_total_norm([parameter.grad for parameter in model.parameters()])
    assert float(vitals["Training.gradient_norm"]) == pytest.approx(norm.item(), rel=1e-5)


def test_steps_outside_the_selection_have_vitals_and_the_next_recording_starts_afresh(run):
    model = nn.Linear(4, 1)
    with opscope.record(run, steps="100:"):
        for _ in range(3):
            model(torch.ones(4)).sum().backward()
    assert "Training.loss" in vitals_of(run)
    with opscope.record(run, overwrite=True):
        torch.ones(4)
    assert [folder.name for folder in run.iterdir()] == ["rank-0"]
    assert "Training.loss" not in vitals_of(run)


def test_users_text_cannot_drive_the_terminal(run):
    with opscope.record(run):
        torch.ones(4)
        opscope.set_vital("Job", "note", "\x1b[2J\udcff")
    assert "\\x1b[2J\\udcff" in cli("vitals", run).stdout


def test_a_folder_without_vitals_is_trouble(tmp_path):
    assert "holds no vitals" in cli("vitals", tmp_path, expect=2).stderr
    assert "cannot open" in cli("vitals", tmp_path / "none", expect=2).stderr


def test_exception_command_and_commit(run, tmp_path):
    git = ["git", "-C", tmp_path, "-c", "user.name=A", "-c", "user.email=a@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Start"], check=True)
    script = write_script(tmp_path, TRAINING + "train(3)\nraise ValueError(f'refused: token={sys.argv[2]}')")
    cli("run", "-o", run, script, "--hf-token", "hunter2", "--epochs", "3", expect=1)
    vitals = vitals_of(run)
    assert (vitals["Run.state"], vitals["Run.exit_status"], vitals["Job.step"]) == ("exception", "1", "2")
    assert vitals["Run.error"] == "ValueError: refused: token=***"
    assert vitals["Run.command"].endswith("train.py --hf-token *** --epochs 3")
    assert vitals["Run.git_commit"] == subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert not any(b"hunter2" in file.read_bytes() for file in run.rglob("*.*"))


def test_a_running_job_is_read_and_then_killed(run, tmp_path):
    script = write_script(tmp_path, TRAINING + "train(3)\nprint(os.getpid(), flush=True)\nsys.stdin.read()")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([OPSCOPE, "run", "-o", run, script], **pipes) as job:
        process = int(job.stdout.readline())
        assert cli("vitals", run).stdout.startswith("rank 0 is running, and has done 3 steps.")
        os.kill(process, signal.SIGKILL)
        assert job.wait() == -signal.SIGKILL
    assert cli("vitals", run).stdout.startswith("rank 0 was ended by SIGKILL after 3 steps.")
    assert opscope.memory(run).to_dict()["devices"][0]["last"]["bytes"] > 0


# Each is a forked child that records itself, so torch is imported once. No `opscope run` tells how they ended.
ENDINGS = """
import faulthandler, resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
torch.optim.SGD([torch.ones(1)])

def crash():
    ctypes.string_at(0)

def handle_and_go_on():
    signal.signal(signal.SIGTERM, lambda *_: opscope.set_vital("Job", "handled", "yes"))

def terminate():
    os.kill(os.getpid(), signal.SIGTERM)

def nothing():
    pass

cases = {
    "SIGTERM": (nothing, terminate),
    "SIGSEGV": (nothing, crash),
    "SIGABRT": (nothing, os.abort),
    "SIGKILL": (nothing, lambda: os.kill(os.getpid(), signal.SIGKILL)),
    "handler before": (handle_and_go_on, terminate),
    "handler after": (nothing, lambda: (handle_and_go_on(), terminate())),
    "faulthandler": (nothing, lambda: (faulthandler.enable(), crash())),
}
for name, (prepare, end) in cases.items():
    if (child := os.fork()) == 0:
        prepare()
        with opscope.record(os.path.join(sys.argv[1], name)):
            train(3)
            end()
        os._exit(0)
    print(name, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), sep=":", flush=True)
"""


@pytest.fixture(scope="module")
def endings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("endings")
    script = write_script(folder, TRAINING + ENDINGS)
    done = subprocess.run([warm_python(), script, folder], capture_output=True, text=True, check=True)
    assert done.stderr.count("Fatal Python error: Segmentation fault") == 1
    statuses = dict(line.split(":") for line in done.stdout.splitlines())
    return {name: (int(status), vitals_of(folder / name)) for name, status in statuses.items()}


def test_vitals_survive_every_ending_and_the_programs_handlers_still_run(endings):
    outcomes = {
        name: (status, vitals["Run.state"], vitals.get("Run.signal"), vitals.get("Job.handled"))
        for name, (status, vitals) in endings.items()
    }
    assert outcomes == {
        "SIGTERM": (-signal.SIGTERM, "signal", "SIGTERM", None),
        "SIGSEGV": (-signal.SIGSEGV, "signal", "SIGSEGV", None),
        "SIGABRT": (-signal.SIGABRT, "signal", "SIGABRT", None),
        "SIGKILL": (-signal.SIGKILL, "killed", None, None),
        "handler before": (0, "finished", None, "yes"),
        "handler after": (0, "finished", None, "yes"),
        "faulthandler": (-signal.SIGSEGV, "signal", "SIGSEGV", None),
    }
    for _, vitals in endings.values():
        assert (vitals["Training.steps"], vitals["Job.step"]) == ("3", "2")
        assert float(vitals["Training.loss"]) >= 0


def test_compare_lists_the_settings_that_differ(tmp_path):
    for name, seed in (("a", 1), ("b", 2)):
        with opscope.record(tmp_path / name):
            torch.manual_seed(seed)
            torch.ones(4).neg()
    comparison = opscope.compare(tmp_path / "a", tmp_path / "b")
    assert comparison.to_dict()["settings"] == [{"what": "Settings.seed", "reference": "1", "candidate": "2"}]
    assert "Settings.seed: 1 against 2" in comparison.text()


@pytest.mark.parametrize(
    ("optimizers", "listed"),
    [
        ([{"lr": 1.0, "weight_decay": 0.0, "betas": (0.0, 0.5)}], []),
        ([{"lr": torch.tensor(1.0), "foreach": False}], []),
        ([{"eps": torch.tensor(1e-8).item()}], []),
        ([{}, {}], []),
        ([{"amsgrad": True, "betas": (0.0, 0.6)}], ["Optimizer.amsgrad", "Optimizer.betas"]),
        ([{}, {}, {"eps": 0.1}], ["Optimizer.2.eps", "Optimizer.2.type"]),
    ],
)
def test_compare_does_not_list_equal_settings(optimizers, listed, tmp_path):
    for name, changes in (("a", [{}]), ("b", optimizers)):
        with opscope.record(tmp_path / name):
            weight = torch.nn.Parameter(torch.ones(4))
            for change in changes:
                weight.sum().backward()
                torch.optim.Adam([weight], **{"lr": 1, "weight_decay": 0, "betas": (0.0, 0.5), **change}).step()
    settings = opscope.compare(tmp_path / "a", tmp_path / "b").to_dict()["settings"]
    assert [setting["what"] for setting in settings] == listed
