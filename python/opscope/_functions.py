"""Tells the recorder what enters and leaves a custom autograd Function, whose kernels may get raw pointers."""

import contextlib
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.autograd.function import BackwardCFunction

from opscope import _core
from opscope._guards import encodable, hook, never_compiled
from opscope._subclasses import handles
from opscope._training import main_grad_of
from opscope._wrapping import AnyFunction, native_method, wrap

# The rest of torch's Functions, such as those of checkpointing, FSDP and torch.compile, run recorded ops alone.
TORCH_WITH_KERNELS = ("torch._library.", "torch._native.", "torch._vendor.")
SAVED_TENSORS = vars(torch._C._FunctionBase)["saved_tensors"]

# Weakly, so that they are freed when they otherwise would be.
Entered = list[weakref.ref[torch.Tensor]]
_entered_by_context: dict[int, Entered] = {}


def install(undo: contextlib.ExitStack) -> None:
    wrap(undo, native_method(torch._C._FunctionBase, "apply"), "call", around_forward)
    for name in {"apply", "apply_boxed"} & set(vars(BackwardCFunction)):
        wrap(undo, BackwardCFunction, name, around_backward)
    # Unpacking them here would run the program's hooks, so they are noted when its backward asks for them.
    if "saved_tensors" not in vars(BackwardCFunction):
        type.__setattr__(BackwardCFunction, "saved_tensors", property(saved_tensors))
        undo.callback(delattr, BackwardCFunction, "saved_tensors")


@never_compiled
def is_watched(function: type) -> bool:
    module = f"{function.__module__}."
    return (not module.startswith("torch.") or module.startswith(TORCH_WITH_KERNELS)) and _core.is_observing()


def tensors_in(values: Iterable[object]) -> Iterator[torch.Tensor]:
    for value in values:
        parts = value if type(value) is tuple or type(value) is list else (value,)
        yield from (part for part in parts if isinstance(part, torch.Tensor))


def remember(values: Iterable[object], entered: Entered, in_backward: bool) -> list[tuple[int, int]]:
    tensors = list(tensors_in(values))
    if in_backward:
        tensors += [gradient for tensor in tensors if (gradient := main_grad_of(tensor)) is not None]
    entered.extend(map(weakref.ref, tensors))
    return [(handle, 0) for handle in handles(tensors)]


@hook
def enter(function: type, values: Iterable[object], entered: Entered, in_backward: bool) -> None:
    _core.enter_container(id(entered), encodable(function.__name__), False, remember(values, entered, in_backward))


@hook
def add_saved(saved: Iterable[object], entered: Entered) -> None:
    _core.add_to_container(id(entered), remember(saved, entered, True))


@hook
def leave(results: object, entered: Entered) -> None:
    tensors = [*tensors_in([results]), *(reference() for reference in entered)]
    _core.leave_container(id(entered), [(handle, 0) for handle in handles(tensors)])


@never_compiled
def saved_tensors(context: BackwardCFunction) -> Any:
    saved = SAVED_TENSORS.__get__(context)
    if (entered := _entered_by_context.get(id(context))) is not None:
        add_saved(saved, entered)
    return saved


def around_forward(apply: AnyFunction) -> AnyFunction:
    def wrapper(function: type, /, *args: Any, **kwargs: Any) -> Any:
        if not is_watched(function):
            return apply(function, *args, **kwargs)
        entered: Entered = []
        results = None
        try:
            enter(function, (*args, *kwargs.values()), entered, False)
            results = apply(function, *args, **kwargs)
            return results
        except BaseException:
            entered.clear()
            raise
        finally:
            leave(results, entered)

    return wrapper


def around_backward(apply: AnyFunction) -> AnyFunction:
    def wrapper(context: Any, /, *gradients: Any) -> Any:
        if not is_watched(context._forward_cls):
            return apply(context, *gradients)
        entered = _entered_by_context[id(context)] = []
        results = None
        try:
            enter(type(context), (*gradients, *vars(context).values()), entered, True)
            results = apply(context, *gradients)
            return results
        except BaseException:
            entered.clear()
            raise
        finally:
            _entered_by_context.pop(id(context), None)
            leave(results, entered)

    return wrapper
