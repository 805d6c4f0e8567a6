"""The recording under `opscope run`, which lasts as long as its process, and those of the ranks that it spawns."""

import atexit
import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, NoReturn

from opscope import _core, _environment, _recording
from opscope._autostart import attempt
from opscope._guards import exception_text
from opscope._results import Diagnosis

DRY_STEPS = 3


def exit_on_damage(_: Diagnosis) -> NoReturn:
    # `opscope run` prints the diagnosis.
    raise SystemExit("opscope: stopping the program at its first harmful NaN or Inf")


def exit_after_dry_steps() -> None:
    # The first step makes the optimizer's state, and two optimizers may take turns.
    if _core.current_step() + 1 >= DRY_STEPS:
        raise SystemExit(0)


def is_helper_process() -> bool:
    """Whether multiprocessing started it afresh, as it does for some DataLoader workers."""
    return any(word.startswith("from multiprocessing.") for word in sys.orig_argv)


def begin(settings: _core.RecordSettings, default_rank: int) -> _recording.Recording:
    started = _recording.begin(settings, exit_on_damage, default_rank)
    _environment.apply(needs_recording=False)
    if settings.dry_run:
        started.training.after_step = exit_after_dry_steps
    return started


def follow_spawned_ranks(settings: _core.RecordSettings) -> None:
    spawn: Any = sys.modules["torch.multiprocessing.spawn"]
    run_rank = spawn._wrap

    @functools.wraps(run_rank)
    def run_recorded_rank(main: Callable[..., object], index: int, *rest: object) -> None:
        def recorded_main(*args: object) -> None:
            started = attempt(lambda: begin(settings, index)) if os.environ.get(_core.RUN_VARIABLE) else None
            try:
                main(*args)
            finally:
                if started is not None:
                    _recording.end(started, sys.exception())

        run_rank(recorded_main, index, *rest)

    spawn._wrap = run_recorded_rank


def note_uncaught_exception() -> None:
    if (exception := getattr(sys, "last_value", None)) is not None:
        _core.note_error(exception_text(exception))


def end_at_exit(started: _recording.Recording) -> None:
    _core.move_folder_to_rank()
    _core.note_exit(None)
    _recording.end(started, getattr(sys, "last_value", None))


def start(settings: _core.RecordSettings) -> None:
    # The program's own call to record starts such a replay.
    if settings.replay is not None and settings.replay.block != 0:
        return
    follow_spawned_ranks(settings)
    if is_helper_process():
        _recording.leave_unrecorded(settings)
        return
    atexit.register(end_at_exit, begin(settings, 0))
    # Python waits for the program's threads before atexit, and a failed job may hang there until it is killed.
    if (before_joining_threads := getattr(threading, "_register_atexit", None)) is not None:
        with contextlib.suppress(RuntimeError):  # torch was imported during shutdown
            before_joining_threads(note_uncaught_exception)
