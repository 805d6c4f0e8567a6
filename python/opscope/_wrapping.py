"""Puts a function of opscope's around one of the program's libraries, for the length of a recording."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from opscope._shield import never_compiled

AnyFunction = Callable[..., Any]


def wrap(undo: contextlib.ExitStack, owner: object, name: str, around: Callable[[AnyFunction], AnyFunction]) -> None:
    original = getattr(owner, name)
    wrapper = functools.wraps(original)(never_compiled(around(original)))
    setattr(owner, name, wrapper)

    @undo.callback
    def restore() -> None:
        # If someone has wrapped it in turn, it stays and does nothing.
        if getattr(owner, name) is wrapper:
            setattr(owner, name, original)
