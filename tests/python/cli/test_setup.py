"""`opscope setup` tries the installation, and says what is missing."""

import subprocess
import sys

import pytest
import torch
from support import cli, write_script

from opscope import _adapter


def test_it_records_a_tiny_model_and_names_what_is_missing(tmp_path):
    assert "Graphviz" not in cli("setup").stdout
    said = cli("setup", env={"PATH": str(tmp_path), "CXX": ""}).stdout
    assert "Recording works on the CPU.\n" in said
    assert "Graphviz is missing" in said


def test_a_recording_that_does_not_work_is_a_failure(tmp_path):
    write_script(
        tmp_path,
        "import sys\nif sys.orig_argv[-1] == 'cpu' and 'run' not in sys.orig_argv: import os; os._exit(0)",
        "sitecustomize.py",
    )
    done = cli("setup", env={"PYTHONPATH": str(tmp_path)}, expect=2)
    assert "was not traced to its line" in done.stderr
    assert "Recording works" not in done.stdout


def test_a_missing_torch_is_named():
    program = "import sys; sys.modules['torch'] = None; from opscope._setup import main; sys.exit(main())"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr.split(" from ")[0]) == (2, "opscope: torch is missing")


@pytest.mark.parametrize(
    ("version", "lines"),
    [("2.8.1", 1), ("2.9.0a0+git1", 0), ("2.10.0+cu128", 0), ("2.16.3", 0), ("2.17.0.dev1", 1), ("3.0.0", 1)],
)
def test_an_untested_torch_gets_one_line(version, lines, monkeypatch, capsys):
    monkeypatch.setattr(torch, "__version__", version)
    _adapter.warn_of_untested_torch()
    said = capsys.readouterr().err
    assert said == f"opscope: warning: torch {version} is untested; opscope supports 2.9 to 2.16\n" * lines
