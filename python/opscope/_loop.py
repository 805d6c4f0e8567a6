"""Tells the recorder of the calls in a training loop that may run no op, so that a finding can name their lines."""

import contextlib
import functools
import threading
from typing import Any

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.dropout import _DropoutNd
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from opscope import _core
from opscope._core import LoopEvent
from opscope._follower import Follower
from opscope._guards import encodable, hook
from opscope._wrapping import AnyFunction, wrap

in_thread = threading.local()


@hook
def note_optimizer(follower: Follower, optimizer: Optimizer) -> None:
    _core.note_loop_event(LoopEvent.NEW_OPTIMIZER)
    follower.new_optimizer(optimizer)


@hook
def note_cleared_model(_: nn.Module) -> None:
    _core.note_loop_event(LoopEvent.CLEAR, count=1)


@hook
def note_replication(wrapper: Any) -> None:
    _core.note_loop_event(LoopEvent.REPLICATION, count=wrapper.process_group.size())


def depends_on_mode(module: nn.Module) -> bool:
    own = vars(module)
    if isinstance(module, _BatchNorm):
        return own.get("track_running_stats") is True
    rate = own.get("p") if isinstance(module, _DropoutNd) else None
    if isinstance(module, nn.MultiheadAttention | nn.RNNBase):
        rate = own.get("dropout")
    return isinstance(rate, float) and rate > 0


@hook
def note_evaluation(model: nn.Module) -> None:
    layers = sum(depends_on_mode(module) for _, module in nn.Module.named_modules(model))
    _core.note_loop_event(LoopEvent.EVALUATION, type=encodable(type(model).__name__), count=layers)


def around_train(train: AnyFunction) -> AnyFunction:
    def wrapper(module: nn.Module, *args: Any, **kwargs: Any) -> Any:
        # It calls itself for each child.
        if torch.compiler.is_compiling() or getattr(in_thread, "is_switching", False):
            return train(module, *args, **kwargs)
        in_thread.is_switching = True
        try:
            result = train(module, *args, **kwargs)
        finally:
            in_thread.is_switching = False
        if next(iter([*args, *kwargs.values()]), True) is False:
            note_evaluation(module)
        return result

    return wrapper


def then(tell: AnyFunction) -> AnyFunction:
    """Have a method tell of its object once it has returned."""

    def around(method: AnyFunction) -> AnyFunction:
        def wrapper(instance: object, /, *args: Any, **kwargs: Any) -> Any:
            result = method(instance, *args, **kwargs)
            tell(instance)
            return result

        return wrapper

    return around


def install(undo: contextlib.ExitStack, follower: Follower) -> None:
    wrap(undo, nn.Module, "train", around_train)
    wrap(undo, nn.Module, "zero_grad", then(note_cleared_model))
    wrap(undo, Optimizer, "__init__", then(functools.partial(note_optimizer, follower)))
    wrap(undo, DistributedDataParallel, "__init__", then(note_replication))
