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
    row_steps: int = 2,
    save_tensors: Patterns = (),
    save_steps: Steps = None,
    eager: bool = False,
    dry_run: bool = False,
    watch: bool = False,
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
    if not isinstance(row_steps, int) or not 0 <= row_steps < 2**63:
        raise _core.Error(f"row_steps takes a number of steps from 0 up, not {row_steps!r}")
    settings.every, settings.row_steps, settings.eager, settings.dry_run = every, row_steps, eager, dry_run
    settings.watch = watch
    settings.check_watching()
    # Under `opscope run` this import starts a recording, which needs the modules below to itself.
    importlib.import_module("torch")
    from opscope import _adapter, _ranks, _recording, _watched_blocks

    # To take over from a dry run would be to run the real job.
    if (dry_folder := _recording.folder_of_dry_run()) is not None:
        yield dry_folder
        return
    block = _watched_blocks.count() if watch else 0
    if (replay := _watched_blocks.replay_settings()) is not None:
        with _watched_blocks.replaying(replay, block):
            yield Path(directory).absolute()
        return
    if watch:
        settings.invocation = _watched_blocks.invocation(block)
    # An earlier recording is not deleted for one that cannot start.
    _adapter.library()
    index = _ranks.spawn_index()
    claim = _core.claim_destination(directory, overwrite, settings, index, _ranks.distributed_rank())
    with contextlib.ExitStack() as undo:
        undo.callback(claim.release)
        if dry_run and not _core.is_in_sandbox():
            _core.protect_files(settings.folder, False)
            undo.callback(_core.leave_sandbox)
            importlib.import_module("opscope._boot._opscope_checked_tls").install(undo)
        with _recording.recording(settings, default_rank=index or 0):
            yield settings.folder


def step() -> None:
    """End the current step, in a program whose steps no optimizer marks. Does nothing outside a recording."""
    if _core.is_recording():
        sys.modules["opscope._recording"].end_step()
