"""A verdict is on the job, whichever of its threads and processes trains or dies."""

import pytest
from safety_support import MLP, answer, line_with, record
from support import cli, line_in, write_script

import opscope

START = f"""
    import multiprocessing, subprocess, sys, threading, torch
    sys.path.append("{MLP.parent}")
    from mlp import train
    if __name__ == "__main__":
        torch.ones(1)
"""


def script_of(folder, *lines):
    return write_script(folder, START + "".join(f"        {line}\n" for line in lines))


@pytest.mark.parametrize(
    ("lines", "status"),
    [
        (["threading.Thread(target=train, kwargs={'crash': 2}).start()"], 0),
        (["try: train(crash=2)", "except RuntimeError: sys.exit(1)"], 1),
    ],
)
def test_an_exception_that_does_not_reach_the_top_is_told_with_its_line(lines, status, run, tmp_path):
    record(run, script_of(tmp_path, *lines), expect=status, warm=True)
    (finding,) = answer("diagnose", run, expect=1)["findings"]
    assert (finding["cause"], line_in(finding["stack"], MLP)) == ("exception", line_with(MLP, "the data ran out"))


@pytest.mark.parametrize(
    "line",
    [
        "threading.Thread(target=lambda: 1 / 0).start()",
        "(first := threading.Thread(target=train, kwargs={'crash': 2})).start(); first.join()",
        "subprocess.run([sys.executable, '-c', 'import torch; torch.ones(1); import missing'])",
    ],
)
def test_a_job_that_gets_over_a_death_has_not_crashed(line, run, tmp_path):
    record(run, script_of(tmp_path, line, "train()"), warm=True)
    assert answer("diagnose", run, expect=0)["findings"] == []


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_training_in_an_unrecorded_child_gets_no_verdict(method, run, tmp_path):
    child = f"multiprocessing.get_context('{method}').Process(target=train, kwargs={{'nan': 2}}).start()"
    record(run, script_of(tmp_path, child), warm=True)
    assert "trained without being recorded" in answer("diagnose", run, expect=2)["warnings"][0]
    cli("run", "--force", "-o", run, MLP, warm=True)
    assert opscope.diagnose(run).warnings == []
