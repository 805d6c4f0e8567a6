"""A Python that has imported torch already, which saves each program four or five seconds.

Its programs get their arguments, environment, folder, standard streams and sitecustomize, and end as under `python`.
But their parent and the command in /proc are the fork server's, they inherit no limit or sandbox, and a recording
starts before their first line. A test of any of that takes `sys.executable`.
"""

import atexit
import functools
import os
import py_compile
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
# Not that of whichever test is the first to ask.
ENVIRONMENT = dict(os.environ)


@functools.cache
def warm_python():
    """The path of the executable."""
    folder = Path(tempfile.mkdtemp(prefix="warm-python-"))
    atexit.register(shutil.rmtree, folder)
    # Under this name its frames, which lie below the program's, count as Python's own.
    code = py_compile.compile(HERE / "fork_server.py", folder / "server.pyc", "<frozen fork_server>", doraise=True)
    with socket.create_server(str(folder / "socket"), family=socket.AF_UNIX) as listener:
        server = subprocess.Popen(
            [sys.executable, "-P", code, str(listener.fileno())],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            env=ENVIRONMENT,
        )
    atexit.register(server.communicate)

    stand_in = shlex.join([sys.executable, "-IS", str(HERE / "stand_in.py"), str(folder / "socket")])
    python = folder / "python"
    # torchrun starts its ranks with PYTHON_EXEC.
    python.write_text(f'#!/bin/sh\nPYTHON_EXEC="$0" exec {stand_in} "$@"\n')
    python.chmod(0o755)
    return str(python)
