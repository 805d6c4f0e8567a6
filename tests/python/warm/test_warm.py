"""The other tests rely on a program meeting the same in the warm Python as in a fresh one."""

import os
import subprocess
import sys

import pytest
from support import cli, write_script

from warm import warm_python

PROGRAM = """\
import atexit, os, sys
atexit.register(lambda: print("at exit", repr(getattr(sys, "last_value", None))))
print(__name__, sys.argv, sys.path[:2], os.getcwd(), os.environ["GIVEN"], customized, input(), flush=True)
print("to stderr", file=sys.stderr)
exec(sys.argv[1])
"""


@pytest.mark.parametrize(
    ("program", "ending", "status"),
    [
        (["train.py"], "pass", 0),
        (["-m", "train"], "sys.exit(7)", 7),
        (["-c", PROGRAM], "1 / 0", 1),
        (["-u", "train.py"], "print('last'); os.kill(os.getpid(), 9)", -9),
    ],
    ids=["script", "module", "code", "unbuffered"],
)
def test_a_program_starts_and_ends_as_in_a_fresh_python(program, ending, status, tmp_path):
    (site := tmp_path / "site").mkdir()
    write_script(site, "import builtins; builtins.customized = True", "sitecustomize.py")
    write_script(tmp_path, PROGRAM)
    env = os.environ | {"GIVEN": "a b", "PYTHONPATH": str(site)}

    def outcome(python):
        command = [python, *program, ending]
        done = subprocess.run(command, cwd=tmp_path, env=env, input="typed", capture_output=True, text=True)
        return done.returncode, done.stdout, done.stderr.splitlines()[-1]

    fresh = outcome(sys.executable)
    assert (fresh[0], outcome(warm_python())) == (status, fresh)


@pytest.mark.parametrize(("end", "status"), [(subprocess.Popen.terminate, 42), (subprocess.Popen.kill, -9)])
def test_a_signal_reaches_the_program(end, status):
    source = "import signal, time; signal.signal(15, lambda *_: exit(42)); print(flush=True); time.sleep(300)"
    with subprocess.Popen([warm_python(), "-c", source], stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        end(job)
        # The pipe closes only once the program is gone too.
        assert (job.communicate(timeout=60)[0], job.returncode) == (b"", status)


def test_a_dry_run_is_refused(run):
    assert "needs a fresh interpreter" in cli("run", "--dry-run", "-o", run, "-c", "pass", warm=True, expect=1).stderr
