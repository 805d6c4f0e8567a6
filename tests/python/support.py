"""What several test files need: running the program, and reading back what was recorded."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from warm import warm_python

import opscope

OPSCOPE = str(Path(sys.executable).with_name("opscope"))
# What that script becomes, after a tenth of a second of Python.
BINARY = str(Path(opscope.__file__).parent / "bin" / "opscope")
PROGRAMS = Path(__file__).parent / "programs"
REPOSITORY = Path(__file__).parents[2]
# For a process whose files are limited in size: saving its coverage would kill it, or cut the counts of other tests.
WITHOUT_COVERAGE = {"COVERAGE_PROCESS_START": "", "GCOV_PREFIX": os.devnull}


def cli(*arguments, expect=0, env=None, warm=False, **options):
    """With `warm`, `opscope run` starts its script in the Python that has torch already; see warm/__init__.py."""
    starts_python = arguments[:1] in (("run",), ("setup",), ("reproduce",))
    command = [OPSCOPE if starts_python and not warm else BINARY, *map(str, arguments)]
    environment = os.environ | ({"OPSCOPE_PYTHON": warm_python()} if warm else {}) | (env or {})
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, env=environment, **options)
    assert done.returncode == expect, done.stdout + done.stderr
    return done


def torchrun(ranks, *arguments, warm=False):
    python = warm_python() if warm else sys.executable
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return [python, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}", *rendezvous, *arguments]


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def recorded_ops(recording, *filters):
    return strict_json(cli("show", recording, "--json", *filters).stdout)["ops"]


def graph_of(recording, *options):
    file = recording / "graph.json"
    cli("graph", recording, *options, "-o", file)
    graph = strict_json(file.read_text())
    for node in graph["nodes"]:
        node["stack"] = [] if node["stack"] is None else graph["stacks"][node["stack"]]
    return graph


def write_script(folder, source, name="train.py"):
    path = folder / name
    path.write_text(textwrap.dedent(source))
    return path


def line_in(stack, file):
    """The innermost line of a stack, given as JSON, that lies in the file."""
    return next((frame["line"] for frame in stack if Path(frame["file"]).name == Path(file).name), None)


def known_miss(request, reason):
    """The assertions from here on must fail, until the product is mended and the call removed."""
    request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))


def this_line():
    return sys._getframe(1).f_lineno
