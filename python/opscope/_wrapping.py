"""Puts a function of opscope's around one of the program's libraries, for the length of a recording."""

import contextlib
import functools
import operator
import types
from collections.abc import Callable
from typing import Any

import torch

from opscope import _core
from opscope._guards import never_compiled

AnyFunction = Callable[..., Any]


def replace(undo: contextlib.ExitStack, owner: object, name: str, replacement: object) -> None:
    original = getattr(owner, name)
    setattr(owner, name, replacement)

    @undo.callback
    def restore() -> None:
        # If someone has wrapped it in turn, it stays and does nothing.
        if getattr(owner, name) is replacement:
            setattr(owner, name, original)


def wrap(undo: contextlib.ExitStack, owner: object, name: str, around: Callable[[AnyFunction], AnyFunction]) -> None:
    """For a method or a private function, which is pickled by its name if at all."""
    original = getattr(owner, name)
    replace(undo, owner, name, functools.wraps(original)(never_compiled(around(original))))


@functools.cache
def native_method(owner: type, name: str) -> object:
    """Return an object whose `call` can be wrapped in place of this method of a type that is written in C."""
    holder = types.SimpleNamespace()
    _core.divert_method(vars(owner)[name], holder)
    return holder


def wrap_backward(undo: contextlib.ExitStack, around: Callable[[AnyFunction], AnyFunction]) -> None:
    """At the engine itself, which Megatron-LM calls directly."""
    wrap(undo, native_method(torch._C._ImperativeEngine, "run_backward"), "call", around)


class WatchedFunction:
    """Stands in for a function that programs pass around. It has its attributes, and is copied and pickled as it."""

    def __init__(self, function: AnyFunction, note: Callable[[object], None]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._note = note

    @never_compiled
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self._note(next(iter([*args, *kwargs.values()]), None))
        return self._function(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def __eq__(self, other: object) -> bool:
        return other is self or self._function == other

    def __hash__(self) -> int:
        return hash(self._function)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ((self._function,), 0)


def watch_calls(undo: contextlib.ExitStack, module: object, name: str, note: Callable[[object], None]) -> None:
    """Tell `note` the first argument of each call. Pickle must find the function by another name than this one."""
    replace(undo, module, name, WatchedFunction(getattr(module, name), note))
