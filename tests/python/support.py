"""What several test files need: running the program, and reading back what was recorded."""

import inspect
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

OPSCOPE = str(Path(sys.executable).with_name("opscope"))
PROGRAMS = Path(__file__).parent / "programs"
REPOSITORY = Path(__file__).parents[2]
# For a process whose files are limited in size: saving its coverage would kill it, or cut the counts of other tests.
WITHOUT_COVERAGE = {"COVERAGE_PROCESS_START": "", "GCOV_PREFIX": os.devnull}


def cli(*arguments, expect=0, env=None, **options):
    command = [OPSCOPE, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=600, env={**os.environ, **(env or {})}, **options
    )
    assert done.returncode == expect, done.stdout + done.stderr
    return done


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


def this_line():
    return inspect.stack()[1].lineno
