"""Notes how a program ends where no exception comes up to the recording to tell."""

import contextlib
import os
import pkgutil
import sys
import threading
import traceback
from types import CodeType
from typing import Any, NamedTuple

from opscope import _core
from opscope._guards import exception_text
from opscope._training import Training
from opscope._wrapping import AnyFunction, WatchedFunction, replace, watch_calls, wrap


class Failure(NamedTuple):
    """What is kept of an exception, whose frames would keep their tensors alive."""

    text: str
    lines: list[tuple[CodeType, int]]

    @classmethod
    def of(cls, exception: BaseException) -> "Failure":
        lines = [(frame.f_code, line or 0) for frame, line in traceback.walk_tb(exception.__traceback__)]
        return cls(exception_text(exception), lines)


def note_sudden_exit(status: object) -> None:
    """Otherwise the process would seem to have been killed."""
    if isinstance(status, int):
        _core.note_exit(status & 0xFF)


class WatchedExec(WatchedFunction):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().__call__(*args, **kwargs)
        finally:
            # It comes back only if it has failed.
            _core.take_back_exit()


class WatchedExit(WatchedFunction):
    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, ("sys:exit",)


class Exits:
    def __init__(self, undo: contextlib.ExitStack, training: Training) -> None:
        self._training = training
        self._failure: Failure | None = None
        self._passes_before_it = 0
        watch_calls(undo, os, "_exit", note_sudden_exit)
        # The other forms call these.
        for name in ("execv", "execve"):
            replace(undo, os, name, WatchedExec(getattr(os, name), lambda _: _core.note_exit(0)))
        replace(undo, sys, "exit", WatchedExit(sys.exit, self._note_giving_up))
        wrap(undo, threading, "excepthook", self._around_thread_hook)

    def failure(self) -> Failure | None:
        """Nothing if the program has trained on since."""
        return self._failure if self._training.passes == self._passes_before_it else None

    def _note(self, exception: BaseException | None) -> None:
        if exception is not None and not isinstance(exception, SystemExit):
            self._failure, self._passes_before_it = Failure.of(exception), self._training.passes

    def _note_giving_up(self, status: object) -> None:
        """As Hydra does, which prints the exception and exits."""
        if threading.current_thread() is threading.main_thread():
            self._training.before_exit()
        if status not in (None, 0) and threading.current_thread() is threading.main_thread():
            self._note(sys.exception())

    def _around_thread_hook(self, report: AnyFunction) -> AnyFunction:
        def wrapper(arguments: Any) -> None:
            if getattr(self._training.in_thread, "has_trained", False):
                self._note(arguments.exc_value)
            report(arguments)

        return wrapper
