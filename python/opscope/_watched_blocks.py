"""Lets a replay start a program again that watches itself with `record(watch=True)`, and find the same block."""

import contextlib
import itertools
import os
import sys

from opscope import _core, _ranks, _recording
from opscope._whole_process import is_helper_process

_blocks = itertools.count(1)


def count() -> int:
    return next(_blocks)


def first_directory() -> str:
    """The program may have left it, but Python has made the script's path absolute from there."""
    script = getattr(sys.modules["__main__"], "__file__", None) or ""
    given = next((word for word in sys.orig_argv[1:] if script.endswith(f"/{word}")), None)
    return "." if given is None else script.removesuffix(given)


def invocation(block: int) -> str:
    """A notebook, a prompt and a process that another has spawned cannot be started again."""
    is_script = sys.argv[:1] not in ([""], ["-"]) and not hasattr(sys, "ps1") and "ipykernel" not in sys.modules
    is_own = is_script and not is_helper_process() and _ranks.spawn_index() is None
    command = [os.fsencode(word) for word in [sys.executable, *sys.orig_argv[1:]] if is_own]
    return _core.invocation_of(command, first_directory(), block)


def replay_settings() -> _core.RecordSettings | None:
    variable = os.environ.get(_core.RUN_VARIABLE, "")
    return _core.RecordSettings.from_variable(variable) if variable.startswith("replay") else None


def replaying(settings: _core.RecordSettings, block: int) -> contextlib.AbstractContextManager[None]:
    """In a replay, the program's other blocks record nothing."""
    if settings.replay is None or block == 0 or settings.replay.block != block:
        return contextlib.nullcontext()
    return _recording.recording(settings, default_rank=_ranks.spawn_index() or 0)
