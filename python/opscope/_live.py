"""Keeps the recorder running for the calls that watch a program live, and raises what the checker has found."""

import atexit
import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import FrameType

import torch

from opscope import _blocks, _core, _recording
from opscope._guards import never_compiled, unobserved
from opscope._places import OWN_FOLDER, children_of
from opscope._results import raise_checker_error

# Room for the latest steps of a large model.
SCRATCH_SIZE = "256MiB"


class KeepRecording:
    """Until it is released, a scratch recording runs whenever no other does."""

    _count = 0
    _scratch: tuple[_recording.Recording, Path, int] | None = None

    def __init__(self) -> None:
        self.started_recording = KeepRecording._scratch is None and not _core.is_recording()
        if KeepRecording._scratch is None:
            KeepRecording._start()
        KeepRecording._count += 1
        self._is_active = True

    def release(self) -> None:
        if self._is_active:
            self._is_active = False
            KeepRecording._count -= 1
            if KeepRecording._count == 0:
                KeepRecording._end()

    def __enter__(self) -> "KeepRecording":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    @classmethod
    def _start(cls) -> None:
        settings = _core.RecordSettings(":", [], [], [], [], False, SCRATCH_SIZE, [], ":")
        folder = settings.folder = Path(tempfile.mkdtemp(prefix="opscope-"))
        try:
            cls._scratch = _recording.stand_by(settings), folder, os.getpid()
        except BaseException:
            folder.rmdir()
            raise
        # Anew each time, so that it comes before the end of any recording that is running.
        atexit.register(cls._end)

    @classmethod
    def _end(cls) -> None:
        if cls._scratch is None:
            return
        (recording, folder, owner), cls._scratch = cls._scratch, None
        atexit.unregister(cls._end)
        if owner == os.getpid():
            _recording.end(recording, None)
            shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def block(visitor: _blocks.Visitor) -> Iterator[None]:
    """Record the block, and keep recording until a backward pass has run its nodes, which `visitor` surrounds."""
    kept = KeepRecording()
    first = torch._C._autograd._get_sequence_nr()
    try:
        yield
    except BaseException:
        kept.release()
        raise
    numbers = range(first, torch._C._autograd._get_sequence_nr())
    _blocks.await_backward(_blocks.Block(numbers, _core.position().thread, visitor, kept.release))


@contextlib.contextmanager
def block_rule(block: _core.Block, vlog_level: int | None = None, debug_mode: int | None = None) -> Iterator[None]:
    rule = _core.add_block_rule(block, vlog_level, debug_mode)
    try:
        yield
    finally:
        _core.remove_block_rule(rule)


@unobserved
def name_parameters() -> None:
    """For a recording that has seen no forward pass, and so no model."""
    modules = _core.instances_of(torch.nn.Module)
    children = {id(child) for module in modules for child in children_of(module)}
    for module in modules:
        if id(module) not in children and "_parameters" in vars(module):
            with contextlib.suppress(Exception):  # one that is half built, or a proxy, goes without names
                _recording.running_training().labels.add_model(module, "")


@never_compiled
def raise_unless_busy() -> None:
    """An exception in opscope's own code would leave that half done. The next op asks again."""
    frame: FrameType | None = sys._getframe().f_back
    if frame is None or frame.f_code.co_filename.startswith((OWN_FOLDER, contextlib.__file__)):
        return
    while frame is not None:
        if frame.f_code.co_filename in (f"{OWN_FOLDER}_guards.py", f"{OWN_FOLDER}_recording.py"):
            return
        frame = frame.f_back
    raise_checker_error()


_core.on_checker_error(raise_unless_busy)
