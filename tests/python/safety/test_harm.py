"""Nothing that a program or its machine does to the recorder comes back on the program."""

import copy
import os
import pickle
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from safety_support import MLP, answer, record
from support import OPSCOPE, WITHOUT_COVERAGE, cli, write_script
from torch import nn

import opscope

STEP = """
    import os, signal, sys, torch
    model = torch.nn.Linear(4, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    def train(steps):
        for _ in range(steps):
            model(torch.ones(4)).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
"""


def test_every_exception_of_a_signal_handler_reaches_the_program(run, tmp_path):
    source = """
    import contextlib, random
    fired = 0
    def handler(*_):
        global fired
        fired += 1
        raise TimeoutError
    batches = torch.utils.data.DataLoader(torch.ones(2, 4))
    def step():
        # Each has a line and a module that the recorder has not seen, and frees that module.
        random.seed(1)
        torch.set_grad_enabled(True)  # the last exception may have struck inside the optimizer
        scaler = torch.amp.GradScaler("cpu")
        for batch in batches:
            with torch.autocast("cpu"):
                loss = eval("torch.nn.Tanh()(model(batch))").float().sum()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    step()
    signal.signal(signal.SIGALRM, handler)
    for count in range(1, 301):
        with contextlib.suppress(TimeoutError):
            signal.setitimer(signal.ITIMER_REAL, 0.002 + count * 2e-5)
            while fired < count:
                step()
            train(1)
            sys.exit(f"exception {count} was swallowed")
    """
    done = cli("run", "-o", run, write_script(tmp_path, STEP + source))
    assert "recording stopped" not in done.stderr
    assert opscope.vitals(run)["rank 0"]["Run.state"] == "finished"


def test_a_signal_during_a_hook_is_handled_right_after_it(run):
    class Preempted(Exception):
        pass

    class Signalling(torch.optim.SGD):
        def __getattribute__(self, name):
            if name == "defaults" and sys._getframe(1).f_code.co_name == "add_optimizer":
                os.kill(os.getpid(), signal.SIGUSR1)
                time.sleep(0.01)
            return super().__getattribute__(name)

    def handler(*_):
        raise Preempted

    previous = signal.signal(signal.SIGUSR1, handler)
    try:
        with opscope.record(run):
            optimizer = Signalling(nn.Linear(2, 2).parameters(), 0.1)
            with pytest.raises(Preempted):
                optimizer.step()
            assert signal.getsignal(signal.SIGUSR1) is handler
    finally:
        signal.signal(signal.SIGUSR1, previous)
    vitals = opscope.vitals(run)["rank 0"]
    assert (vitals["Run.state"], vitals["Optimizer.lr"]) == ("finished", "0.1")


def test_all_that_is_wrapped_can_be_pickled_and_copied(run):
    def functions():
        loader, scaler = torch.utils.data.DataLoader([1]), torch.amp.GradScaler("cpu")
        methods = [loader.__iter__, type(loader).__iter__, scaler.step, scaler.scale, torch.autocast.__enter__]
        return [
            random.seed,
            np.random.seed,
            os._exit,
            os.execv,
            sys.exit,
            torch.autograd.function.BackwardCFunction.apply,
            torch.cuda.CUDAGraph.replay,
            *methods,
        ]

    before = functions()
    with opscope.record(run):
        during = functions()
        for function in [*before[:2], *during]:
            assert copy.deepcopy(function).__name__ == pickle.loads(pickle.dumps(function)).__name__
        assert random.seed.__self__ is before[0].__self__
        assert during[:2] == before[:2]
        np.random.seed(5)
        torch.ones(1)
    assert pickle.dumps(during[0]).count(b"opscope") == 0
    assert pickle.loads(pickle.dumps(during[1])) is np.random.seed
    assert opscope.vitals(run)["rank 0"]["Settings.numpy_seed"] == "5"


@pytest.mark.parametrize("first", [0, 3])
def test_closed_descriptors_are_opened_again_and_their_numbers_left_alone(first, run, tmp_path):
    source = f"""
    train(1)
    os.closerange({first}, 4096)
    files = [open(f"mine-{{index}}.txt", "w+") for index in range(900)]
    for file in files:
        file.write("mine")
        file.flush()
    train(300)
    """
    env = {"OPSCOPE_NODE_STACKS": "stacks.log", "OPSCOPE_VLOG": "1"}
    record(run, write_script(tmp_path, STEP + source), cwd=tmp_path, env=env | WITHOUT_COVERAGE)
    assert {path.read_text() for path in tmp_path.glob("mine-*")} == {"mine"}
    details = answer("diagnose", run, expect=0)
    assert (details["steps"], details["warnings"]) == (301, [])


@pytest.mark.parametrize(
    "preparation",
    ["pass", "import faulthandler; faulthandler.enable()", "signal.signal(signal.SIGBUS, print); train(2)"],
)
def test_a_recording_that_is_cut_short_ends_and_the_job_does_not(preparation, run, tmp_path):
    source = f"""
    train(20)
    {preparation}
    for file in os.scandir("{run}/rank-0"):
        os.truncate(file, 0)
    train(200)
    print("finished")
    """
    done = cli("run", "-o", run, write_script(tmp_path, STEP + source), warm=True)
    assert done.stdout == "finished\n"
    assert "was cut short or lost" in done.stderr


@pytest.mark.parametrize("preparation", ["pass", "import faulthandler; faulthandler.enable()"])
def test_the_programs_own_bus_error_still_ends_it(preparation, run, tmp_path):
    source = f"""
    import mmap, resource
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    train(2)
    {preparation}
    train(2)
    with open("data", "w+b") as file:
        file.truncate(8192)
        memory = mmap.mmap(file.fileno(), 0)
        file.truncate(0)
        memory[5000]
    """
    done = cli("run", "-o", run, write_script(tmp_path, STEP + source), cwd=tmp_path, expect=-signal.SIGBUS)
    assert done.stderr.count("Fatal Python error: Bus error") == (preparation != "pass")


@pytest.fixture
def own_cache(tmp_path):
    adapter = Path(cli("setup").stdout.split()[-1])
    folder = shutil.copytree(adapter.parent, tmp_path / "cache" / adapter.parent.name)
    return folder / adapter.name, {"OPSCOPE_CACHE": str(tmp_path / "cache")}


def test_an_adapter_that_is_cut_short_under_a_job_does_no_harm(own_cache, run):
    adapter, env = own_cache
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": {**os.environ, **env}}
    with subprocess.Popen([OPSCOPE, "run", "-o", run, MLP, "wait=5"], **pipes) as job:
        job.stdout.readline()
        os.truncate(adapter, 0)
        assert job.communicate()[0] == b"finished\n"
    assert job.returncode == 0


def test_a_damaged_adapter_is_never_loaded(own_cache, run):
    adapter, env = own_cache
    whole = adapter.read_bytes()
    adapter.write_bytes(whole[:50_000] + bytes(len(whole) - 50_000))
    done = cli("run", "-o", run, MLP, env=env | {"CXX": "missing"})
    assert (done.stdout, "runs unrecorded" in done.stderr) == ("finished\n", True)
