"""Imports torch once, and forks a process for each program that a stand-in asks for.

Usage: fork_server.py DESCRIPTOR, that of a listening socket. It ends when its standard input does.
"""

import contextlib
import gc
import importlib
import marshal
import os
import runpy
import select
import signal
import site
import socket
import sys
import threading
import types
from pathlib import Path

import torch


def preload():
    # Triton serves only GPUs, and would report its frozen objects as leaks whenever a program ends.
    sys.modules["triton"] = None
    # The first optimizer imports the one, and torchrun the other.
    for name in ("torch._dynamo", "torch.distributed.launcher"):
        importlib.import_module(name)
    # Otherwise each program would walk over all of torch's objects, and so copy their pages.
    gc.freeze()


def accept_in_a_child(listener):
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            return connection
        connection.close()
        os.waitpid(-1, os.WNOHANG)
    os._exit(0)


def supervise(program, connection):
    def pass_signals_on():
        with contextlib.suppress(OSError):
            while number := connection.recv(1):
                os.kill(program, number[0])
            # The stand-in was killed.
            os.kill(program, signal.SIGKILL)

    threading.Thread(target=pass_signals_on).start()
    status = os.waitstatus_to_exitcode(os.waitpid(program, 0)[1])
    with contextlib.suppress(OSError):
        connection.sendall(marshal.dumps(status))
    os._exit(0)


def start_up(streams, folder, environment):
    """What a new interpreter inherits or does before it turns to its program."""
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    torch.default_generator.seed()
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    sys.modules.pop("sitecustomize", None)
    site.execsitecustomize()


def run(first, *rest):
    """An exception goes up to the interpreter, which reports it and shuts down as it always does."""
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    if first == "-u":
        sys.stdout.reconfigure(line_buffering=True)
        first, *rest = rest
    sys.path.insert(0, {"-c": "", "-m": str(Path.cwd())}.get(first, str(Path(first).resolve().parent)))
    sys.argv = [first, *(rest[1:] if first in ("-c", "-m") else rest)]
    if first == "-m":
        runpy._run_module_as_main(rest[0])
    elif first == "-c":
        exec(rest[0], vars(main))
    else:
        main.__file__ = str(Path(first).absolute())
        exec(compile(Path(first).read_bytes(), main.__file__, "exec"), vars(main))


def serve():
    preload()
    with accept_in_a_child(socket.socket(fileno=int(sys.argv[1]))) as connection:
        streams = socket.recv_fds(connection, 1, 3)[1]
        with connection.makefile("rb") as request:
            arguments, folder, environment = marshal.load(request)
        if program := os.fork():
            for stream in streams:
                os.close(stream)
            supervise(program, connection)
    sys.orig_argv[1:] = arguments
    start_up(streams, folder, environment)
    run(*arguments)


serve()
