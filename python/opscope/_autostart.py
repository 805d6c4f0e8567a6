"""Starts the recording that `opscope run` asks for. Importing this does not import torch."""

import importlib
import os
from collections.abc import Callable
from typing import TypeVar

from opscope import _adapter, _core

R = TypeVar("R")


def settings_handed_down() -> _core.RecordSettings:
    settings = _core.RecordSettings.from_variable(os.environ[_core.RUN_VARIABLE])
    for name, value in settings.variables.items():
        os.environ.setdefault(name, value)
    return settings


def give_up(error: Exception) -> None:
    reason = str(error) if isinstance(error, _core.Error) else ascii(error)
    if (variable := os.environ[_core.RUN_VARIABLE]).startswith(("dry", "replay")):
        _core.warn(f"the {'dry run' if variable.startswith('dry') else 'replay'} cannot start: {reason}")
        # The program could catch an exception, and go on to run the real job.
        os._exit(2)
    _core.warn(f"the program runs unrecorded: {reason}")
    # The processes below would only say the same.
    os.environ[_core.RUN_VARIABLE] = ""


def attempt(action: Callable[[], R]) -> R | None:
    def guarded() -> R | None:
        try:
            return action()
        except Exception as error:
            give_up(error)
            return None

    return _core.uninterrupted(guarded)


def protect_files() -> None:
    attempt(lambda: _core.protect_files(settings_handed_down().folder, False))


def start() -> None:
    if not os.environ.get(_core.RUN_VARIABLE) or (settings := attempt(settings_handed_down)) is None:
        return
    # This may take half a minute, which is too long for the program's signal handlers to wait.
    try:
        _adapter.library()
    except _core.Error as error:
        give_up(error)
        return
    attempt(lambda: importlib.import_module("opscope._whole_process").start(settings))
