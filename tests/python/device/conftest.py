"""The `device` fixture.

sim would change torch for all other tests of a process. So a second pytest runs the tests that a file has on it, and
each of them takes its outcome from there. With OPSCOPE_TEST_ON_SIM=1 they run in this process, as for a debugger.
"""

import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import torch
from devices import Cuda, Simulated, open_device

RUNS_SIM = "OPSCOPE_TEST_ON_SIM" in os.environ
OUTCOMES = "OPSCOPE_TEST_OUTCOMES"
ON_GPU = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available() or RUNS_SIM, reason="needs a GPU")]


@pytest.fixture(params=[Simulated.name, pytest.param(Cuda.name, marks=ON_GPU)])
def device(request):
    """A Device of devices.py."""
    return open_device(request.param) if RUNS_SIM or request.param != Simulated.name else None


def is_on_sim(item):
    return hasattr(item, "callspec") and item.callspec.params.get("device") == Simulated.name


@functools.cache
def run_elsewhere(session, path):
    tests = [item.nodeid for item in session.items if item.path == path and is_on_sim(item)]
    options = ["-q", "-pno:cacheprovider", "-oaddopts=", f"--rootdir={session.config.rootpath}"]
    with tempfile.TemporaryDirectory() as folder:
        outcomes = Path(folder, "outcomes")
        outcomes.touch()
        environment = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")}
        done = subprocess.run(
            [sys.executable, "-m", "pytest", *options, f"--basetemp={folder}/tests", *tests],
            cwd=session.config.rootpath,
            env=environment | {"OPSCOPE_TEST_ON_SIM": "1", OUTCOMES: str(outcomes)},
            capture_output=True,
            text=True,
            timeout=1800,
        )
        return dict(map(json.loads, outcomes.read_text().splitlines())), done.stdout + done.stderr


def pytest_runtest_logreport(report):
    if OUTCOMES not in os.environ or (report.passed and report.when != "call"):
        return
    outcome = [report.outcome, report.longreprtext + report.capstderr]
    if hasattr(report, "wasxfail"):
        outcome = ["xfailed", report.wasxfail]
    with Path(os.environ[OUTCOMES]).open("a") as file:
        print(json.dumps([report.nodeid, outcome]), file=file)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if RUNS_SIM or not is_on_sim(pyfuncitem):
        return None
    outcomes, output = run_elsewhere(pyfuncitem.session, pyfuncitem.path)
    outcome, text = outcomes.get(pyfuncitem.nodeid, ("failed", f"its process ended early:\n{output[-4000:]}"))
    if outcome == "failed":
        pytest.fail(text, pytrace=False)
    if outcome != "passed":
        (pytest.skip if outcome == "skipped" else pytest.xfail)(text)
    return True
