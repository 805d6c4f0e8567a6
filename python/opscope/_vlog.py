"""The live log of ops."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from opscope import _core

if TYPE_CHECKING:
    from opscope._live import KeepRecording

Levels = int | Mapping[str, int | None]

# Beyond the highest that means anything, and small enough for any integer type.
HIGHEST_LEVEL = 100

_levels: dict[str, int] = {}
_kept: "KeepRecording | None" = None


def set_vlog_level(level: Levels) -> None:
    """Log each op to stderr: 1 names, 2 dtypes and shapes, 3 statistics, 4 stacks and autograd edges, 5 values.

    A number is the level of all ops that no pattern fits. A dict gives levels to patterns for modules, ops, lines and
    opscope's components. Of the patterns that fit, the one set last counts. The level None removes a pattern.
    """
    levels = dict(_levels)
    for pattern, number in level.items() if isinstance(level, Mapping) else [("*", level)]:
        if not isinstance(pattern, str):
            raise TypeError(f"a log pattern is a string, not {pattern!r}")
        levels.pop(pattern, None)
        if number is not None or not isinstance(level, Mapping):
            levels[pattern] = checked_level(number)
    apply(levels)


@contextlib.contextmanager
def vlog_guard(level: Levels) -> Iterator[None]:
    """Call `set_vlog_level`, and restore all levels when the block ends."""
    before = dict(_levels)
    set_vlog_level(level)
    try:
        yield
    finally:
        apply(before)


@contextlib.contextmanager
def backward_vlog_guard(level: int) -> Iterator[None]:
    """When backward later runs the autograd nodes made in the block, log those and their ops at this level."""
    import torch  # noqa: F401

    from opscope import _live

    level = checked_level(level)

    def visit(block: _core.Block, _: Sequence[Any]) -> contextlib.AbstractContextManager[None]:
        return _live.block_rule(block, vlog_level=level)

    with _live.block(visit):
        yield


def checked_level(level: object) -> int:
    if not isinstance(level, int):
        raise TypeError(f"a log level is a whole number, not {level!r}")
    if level < 0:
        raise ValueError(f"a log level is 0 or more, not {level}")
    return min(level, HIGHEST_LEVEL)


def apply(levels: dict[str, int], needs_recording: bool = True) -> None:
    global _levels, _kept
    _core.set_vlog_levels(list(levels.items()))
    if not any(levels.values()) and _kept is not None:
        _kept.release()
        _kept = None
    elif any(levels.values()) and _kept is None and needs_recording:
        try:
            import torch  # noqa: F401

            from opscope import _live

            _kept = _live.KeepRecording()
        except BaseException:
            _core.set_vlog_levels(list(_levels.items()))
            raise
    _levels = levels
