"""Python's ways to write an argument, turned into the command line's."""

import os
from collections.abc import Iterable

from opscope._core import Error

PathLike = str | os.PathLike[str]
Steps = int | range | slice | str | None
Patterns = str | Iterable[str]


def steps_text(steps: Steps) -> str:
    if steps is None:
        return ":"
    if not isinstance(steps, range | slice):
        return str(steps)
    if steps.step not in (None, 1):
        raise Error(f"steps must be consecutive, and {steps} is not")
    return f"{steps.start or 0}:{'' if steps.stop is None else steps.stop}"


def pattern_list(patterns: Patterns) -> list[str]:
    return [patterns] if isinstance(patterns, str) else list(patterns)
