"""Notes the ways out that skip Python's shutdown, since a process that takes one would seem to have been killed."""

import contextlib
import os
from typing import Any

from opscope import _core
from opscope._wrapping import WatchedFunction, replace, watch_calls


def note_sudden_exit(status: object) -> None:
    if isinstance(status, int):
        _core.note_exit(status & 0xFF)


class WatchedExec(WatchedFunction):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().__call__(*args, **kwargs)
        finally:
            # It comes back only if it has failed.
            _core.take_back_exit()


def install(undo: contextlib.ExitStack) -> None:
    watch_calls(undo, os, "_exit", note_sudden_exit)
    # The other forms call these.
    for name in ("execv", "execve"):
        replace(undo, os, name, WatchedExec(getattr(os, name), lambda _: _core.note_exit(0)))
