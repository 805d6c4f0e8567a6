"""Starts and ends this process's recording."""

import contextlib
import functools
import os
import platform
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

import torch

from opscope import _adapter, _compiled, _core, _hooks, _ranks
from opscope._batches import Batches
from opscope._built_in_vitals import BuiltInVitals
from opscope._core import Outcome, RecordSettings, StepSignal
from opscope._exits import Exits, Failure
from opscope._follower import Follower
from opscope._guards import never_compiled
from opscope._labels import Labels
from opscope._places import Places
from opscope._replay import Replayer
from opscope._results import Diagnosis, NonFiniteError, diagnose
from opscope._training import Stopper, Training
from opscope._watch import Watcher
from opscope._wrapping import AnyFunction, wrap_backward


def raise_diagnosis(diagnosis: Diagnosis) -> NoReturn:
    raise NonFiniteError(diagnosis)


def before_backward(undo: contextlib.ExitStack, action: Callable[[], None]) -> None:
    def around(run_backward: AnyFunction) -> AnyFunction:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            action()
            return run_backward(*args, **kwargs)

        return wrapper

    wrap_backward(undo, around)


@never_compiled
def refuse_real_training() -> None:
    """For a dry run, whose fake tensors reach no other thread and no process that is not a rank."""
    if torch._C._len_torch_dispatch_stack() == 0 and torch._guards.CompileContext.try_get() is None:
        raise _core.Error(
            "a dry run has stopped this thread or process from training on real tensors; train in the thread "
            "that imports torch, or in ranks from torchrun or torch.multiprocessing.spawn"
        )


@never_compiled
def exit_unless_recording() -> None:
    """For a replay that is over or has failed, whose program would otherwise train to its end."""
    if not _core.is_recording():
        os._exit(2)


def leave_unrecorded(settings: RecordSettings) -> None:
    """For a child process that is no rank. If it trains, the verdicts must not pass for those on the whole job."""
    note_once = functools.cache(lambda: _core.note_unrecorded_training(settings.folder))

    @never_compiled
    def note_training() -> None:
        if not _nested:
            note_once()

    before_backward(contextlib.ExitStack(), refuse_real_training if settings.dry_run else note_training)


def is_failure(exception: BaseException) -> bool:
    if isinstance(exception, SystemExit):
        return exception.code not in (None, 0)
    return not isinstance(exception, GeneratorExit)


class Recording:
    """Can be started again after its end, and then writes another process folder."""

    def __init__(self, settings: RecordSettings, stop: Stopper, default_rank: int) -> None:
        self.settings = settings
        self._stop = stop if settings.stop_on_nan else None
        self._default_rank = default_rank
        self._undo = contextlib.ExitStack()

    def start(self) -> None:
        labels = Labels()
        vitals = BuiltInVitals()
        places = self._places = Places(labels, vitals)
        follower = self._follower()
        stop = None if self.settings.watch else self._stop
        self.training = Training(labels, vitals, stop, follower, Batches(follower, not self.settings.watch))
        properties = {"torch": str(torch.__version__), "python": platform.python_version()}
        with _hooks.install(self.training) as undo:
            undo.callback(places.release)
            vitals.install(undo)
            self._exits = Exits(undo, self.training)
            _ranks.follow_default_group(undo)
            _compiled.install(undo, self.settings.eager)
            if self.settings.replay is not None:
                before_backward(undo, exit_unless_recording)
            if self.settings.dry_run:
                # Imported late, since it takes seconds.
                from opscope import _dry_run

                before_backward(undo, refuse_real_training)
                _dry_run.install(undo)
            _core.start(self.settings, self._default_rank, _adapter.library(), properties, places, self.training)
            self._undo = undo.pop_all()
        vitals.start()
        _ranks.note_rank()

    def _follower(self) -> Follower:
        if self.settings.watch:
            return Watcher(self.settings.invocation, self._stop_watched_job)
        if self.settings.replay is not None:
            return Replayer(self.settings, self._default_rank, self._end_replay)
        return Follower()

    def _stop_watched_job(self) -> None:
        if self._stop is not None:
            _core.stop(Outcome.STOPPED_ON_DAMAGE, "")
            self._stop(diagnose(self.settings.folder))

    def _end_replay(self) -> NoReturn:
        self.training.wind_up()
        _core.stop(Outcome.FINISHED, "")
        raise SystemExit(0)

    def end(self, exception: BaseException | None = None) -> None:
        _core.uninterrupted(self._end, exception)

    def _end(self, exception: BaseException | None) -> None:
        self.training.wind_up()
        _ranks.note_rank()
        failure = self._exits.failure()
        if exception is not None and is_failure(exception) and not (failure and isinstance(exception, SystemExit)):
            failure = Failure.of(exception)
        if failure is None:
            _core.stop(Outcome.FINISHED, "")
        else:
            _core.note_exception_at(self._places, failure.lines)
            _core.stop(Outcome.EXCEPTION, failure.text)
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


def folder_of_dry_run() -> Path | None:
    return next((running.settings.folder for running in _nested if running.settings.dry_run), None)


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
    recordings = _nested[::-1]
    _nested.clear()
    for running in recordings:
        running.remove_hooks()
    for running in recordings:
        leave_unrecorded(running.settings)


os.register_at_fork(after_in_child=_leave_to_parent)
