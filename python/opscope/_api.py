"""The calls that control a recording. They import torch only when used."""

import contextlib
import importlib
import sys
from collections.abc import Iterator
from pathlib import Path

from opscope import _core
from opscope._arguments import PathLike, Patterns, Steps, pattern_list, steps_text


@contextlib.contextmanager
def record(
    directory: PathLike,
    *,
    steps: Steps = None,
    every: int = 1,
    ops: Patterns = (),
    skip_ops: Patterns = (),
    modules: Patterns = (),
    skip_modules: Patterns = (),
    stop_on_nan: bool = False,
    max_size: int | str | None = None,
    save_tensors: Patterns = (),
    save_steps: Steps = None,
    eager: bool = False,
    dry_run: bool = False,
    overwrite: bool = False,
) -> Iterator[Path]:
    """Record the PyTorch ops of all threads into `directory` while the block runs, and yield its absolute path.

    The arguments are those of `opscope run`. With `stop_on_nan`, the first harmful NaN or Inf raises NonFiniteError.
    Raises Error on entry if the recording cannot start. A later failure only warns and ends the recording.
    """
    settings = _core.RecordSettings(
        steps=steps_text(steps),
        ops=pattern_list(ops),
        skip_ops=pattern_list(skip_ops),
        modules=pattern_list(modules),
        skip_modules=pattern_list(skip_modules),
        stop_on_nan=stop_on_nan,
        max_size=None if max_size is None else str(max_size),
        save_tensors=pattern_list(save_tensors),
        save_steps=steps_text(save_steps),
    )
    if not isinstance(every, int) or not 1 <= every < 2**63:
        raise _core.Error(f"every takes a number of steps from 1 up, not {every!r}")
    settings.every, settings.eager, settings.dry_run = every, eager, dry_run
    # Under `opscope run` this import starts a recording, which needs the modules below to itself.
    importlib.import_module("torch")
    from opscope import _adapter, _recording

    # An earlier recording is not deleted for one that cannot start.
    _adapter.library()
    settings.folder = _core.prepare_destination(directory, overwrite, "overwrite=True")
    with _recording.recording(settings):
        yield settings.folder


def step() -> None:
    """End the current step, in a program whose steps no optimizer marks. Does nothing outside a recording."""
    if _core.is_recording():
        sys.modules["opscope._recording"].end_step()
