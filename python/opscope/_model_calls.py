"""Tells a follower of each outermost call of a model in a forward pass."""

import contextlib
import threading
from typing import Any

import torch
from torch.nn import Module

from opscope import _core
from opscope._batches import is_fetching
from opscope._follower import Arguments, Follower
from opscope._guards import hook, never_compiled


def is_in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


def is_capturing() -> bool:
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


class ModelCalls:
    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._thread = threading.get_ident()

    def install(self, undo: contextlib.ExitStack) -> None:
        _core.tell_outermost_calls(self._before_call)
        undo.callback(_core.tell_outermost_calls, None)

    def note_training_thread(self) -> None:
        """The order of other threads' calls would differ in a replay."""
        self._thread = threading.get_ident()

    @never_compiled
    def _before_call(self, model: Module, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> Arguments:
        arguments = [(args, kwargs or {})]
        self._tell(model, arguments)
        return arguments[0]

    @hook
    def _tell(self, model: Module, arguments: list[Arguments]) -> None:
        is_traced = torch._guards.CompileContext.try_get() is not None or torch._C._are_functorch_transforms_active()
        if threading.get_ident() != self._thread or is_traced or is_fetching() or is_in_backward() or is_capturing():
            return
        self._follower.meet_model(model)
        if torch.is_grad_enabled():
            arguments[0] = self._follower.call_model(model, arguments[0])
