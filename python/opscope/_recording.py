"""Starts and ends this process's recording."""

import contextlib
import os
import platform
from collections.abc import Iterator
from typing import NoReturn

import torch

from opscope import _adapter, _compiled, _core, _hooks
from opscope._built_in_vitals import BuiltInVitals
from opscope._core import Outcome, RecordSettings, StepSignal
from opscope._labels import Labels
from opscope._places import Places
from opscope._results import Diagnosis, NonFiniteError
from opscope._shield import exception_text
from opscope._training import Stopper, Training


def raise_diagnosis(diagnosis: Diagnosis) -> NoReturn:
    raise NonFiniteError(diagnosis)


class Recording:
    """Can be started again after its end, and then writes another process folder."""

    def __init__(self, settings: RecordSettings, stop: Stopper, default_rank: int) -> None:
        self._settings = settings
        self._stop = stop if settings.stop_on_nan else None
        self._default_rank = default_rank
        self._undo = contextlib.ExitStack()

    def start(self) -> None:
        labels = Labels()
        vitals = BuiltInVitals()
        places = Places(labels, vitals)
        self.training = Training(labels, vitals, self._stop)
        properties = {"torch": str(torch.__version__), "python": platform.python_version()}
        with _hooks.install(self.training) as undo:
            undo.callback(places.release)
            vitals.install(undo)
            _compiled.install(undo, self._settings.eager)
            if self._settings.dry_run:
                # Imported late, since it takes seconds.
                from opscope import _dry_run

                _dry_run.install(undo)
            _core.start(self._settings, self._default_rank, _adapter.library(), properties, places, self.training)
            self._undo = undo.pop_all()
        vitals.start()

    def end(self, exception: BaseException | None = None) -> None:
        self.training.wind_up()
        if exception is None or isinstance(exception, SystemExit | GeneratorExit):
            _core.stop(Outcome.FINISHED, "")
        else:
            _core.stop(Outcome.EXCEPTION, exception_text(exception))
        self.remove_hooks()

    def remove_hooks(self) -> None:
        self._undo.close()


# Only the last is running. A `record()` block interrupts the others, such as that of `opscope run`.
_nested: list[Recording] = []


def begin(settings: RecordSettings, stop: Stopper = raise_diagnosis, default_rank: int = 0) -> Recording:
    new = Recording(settings, stop, default_rank)
    if _nested:
        _nested[-1].end()
    try:
        new.start()
    except BaseException:
        if _nested:
            _nested[-1].start()
        raise
    _nested.append(new)
    return new


def stand_by(settings: RecordSettings) -> Recording:
    """Add a recording that runs whenever no other does."""
    new = Recording(settings, raise_diagnosis, 0)
    if not _nested:
        new.start()
    _nested.insert(0, new)
    return new


def running_training() -> Training:
    return _nested[-1].training


def end(finished: Recording, exception: BaseException | None) -> None:
    if finished not in _nested:
        return
    was_running = finished is _nested[-1]
    _nested.remove(finished)
    if was_running:
        finished.end(exception)
        if _nested:
            _nested[-1].start()


@contextlib.contextmanager
def recording(settings: RecordSettings, stop: Stopper = raise_diagnosis, default_rank: int = 0) -> Iterator[None]:
    started = begin(settings, stop, default_rank)
    try:
        yield
    except BaseException as exception:
        end(started, exception)
        raise
    end(started, None)


def end_step() -> None:
    for running in _nested[-1:]:
        running.training.before_update(end_step)
        running.training.after_update(end_step, StepSignal.MANUAL)


def _leave_to_parent() -> None:
    while _nested:
        _nested.pop().remove_hooks()


os.register_at_fork(after_in_child=_leave_to_parent)
