"""Progress and colour, which only a terminal gets."""

import contextlib
import os
import pty
import subprocess

import pytest
from support import OPSCOPE, REPOSITORY, cli

FIXTURE = REPOSITORY / "tests" / "fixtures" / "format-1"


@contextlib.contextmanager
def on_terminal(*arguments, **variables):
    screen, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **variables}
    with subprocess.Popen([OPSCOPE, *arguments], stdout=terminal, stderr=terminal, env=environment):
        os.close(terminal)
        yield screen
    os.close(screen)


def rest_of(screen):
    shown = b""
    with contextlib.suppress(OSError):
        while more := os.read(screen, 1 << 16):
            shown += more
    return shown


@pytest.mark.parametrize(
    ("variables", "is_coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)]
)
def test_the_verdict_is_coloured_unless_that_is_unwanted(variables, is_coloured):
    with on_terminal("diagnose", FIXTURE, **variables) as screen:
        assert (b"\x1b[1;31mInf born" in rest_of(screen)) == is_coloured
    assert "\x1b" not in cli("diagnose", FIXTURE, expect=1).stdout


def test_long_work_shows_progress_and_erases_it(tmp_path):
    # The command waits at this file for as long as the test likes.
    pipe = tmp_path / "overrides.yaml"
    os.mkfifo(pipe)
    with on_terminal("estimate", "gpt2", "--overrides", pipe) as screen:
        progress = os.read(screen, 100)
        pipe.write_text("matmul_efficiency: 0.6")
        rest = rest_of(screen)
    assert progress.startswith(b"\ropscope: working, ")
    assert b"gpt2" in rest.partition(b"\r\x1b[K")[2]


def test_version():
    import opscope

    assert cli("--version").stdout == f"opscope {opscope.__version__}\n"


def test_a_mistyped_option_gets_a_suggestion():
    assert "plan has no option --gpu; did you mean '--gpus'?" in cli("plan", "gpt2", "--gpu", 8, expect=2).stderr
    assert "did you mean '--steps'?" in cli("diagnose", "runs", "--step=4", expect=2).stderr
    assert "did you mean '--force'?" in cli("run", "--forse", "train.py", expect=2).stderr
    assert "did you mean '--version'?" in cli("--verison", expect=2).stderr
    assert "too many arguments: b c" in cli("diagnose", "a", "b", "c", expect=2).stderr


def test_help_takes_a_command():
    assert cli("help", "plan").stdout == cli("plan", "--help").stdout
