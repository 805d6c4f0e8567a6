"""Tells the recorder which rank this process is."""

import contextlib
import sys
from types import FrameType
from typing import Any

import torch.distributed as dist

from opscope import _core
from opscope._guards import hook
from opscope._wrapping import AnyFunction, wrap


def distributed_rank() -> int | None:
    return dist.get_rank() if dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1 else None


def spawn_index() -> int | None:
    """Return the index that torch.multiprocessing has given this process, which only its own frame holds."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_code.co_name == "_wrap" and frame.f_globals.get("__name__") == "torch.multiprocessing.spawn":
            return int(frame.f_locals["i"])
        frame = frame.f_back
    return None


@hook
def note_rank() -> None:
    if (rank := distributed_rank()) is None:
        return
    _core.note_distributed_rank(rank, dist.get_world_size())
    _core.move_folder_to_rank()


def follow_default_group(undo: contextlib.ExitStack) -> None:
    """Programs import init_process_group by name, and would pass a wrapper of that by."""

    def around(set_group: AnyFunction) -> AnyFunction:
        def wrapper(group: Any) -> None:
            set_group(group)
            note_rank()

        return wrapper

    if dist.is_available():
        wrap(undo, dist.distributed_c10d, "_update_default_pg", around)
