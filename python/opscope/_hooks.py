"""Connects torch's backward, optimizers and GradScaler to a Training. Modules get no hooks: those upset compilation."""

import contextlib
import functools
from typing import Any

import torch
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from opscope import _blocks, _cuda_graphs, _functions, _loop, _module_calls, _triton
from opscope._core import StepSignal, note_clearing_gradients
from opscope._guards import hook, never_compiled
from opscope._results import raise_checker_error
from opscope._training import Training
from opscope._wrapping import AnyFunction, wrap, wrap_backward


def install(training: Training) -> contextlib.ExitStack:
    """Closing the result removes them."""
    with contextlib.ExitStack() as undo:
        wrap_backward(undo, functools.partial(around_backward, training))
        _module_calls.install(undo, training.follower.sees_ops)
        hook_optimizers(undo, training)
        hook_scalers(undo, training)
        _loop.install(undo, training.follower)
        training.batches.install(undo)
        training.follower.install(undo)
        expose_custom_ops(undo)
        _functions.install(undo)
        _triton.install(undo)
        _cuda_graphs.install(undo)
        return undo.pop_all()


def around_backward(training: Training, run_backward: AnyFunction) -> AnyFunction:
    def wrapper(engine: object, /, *args: Any, **kwargs: Any) -> Any:
        # torch.compile runs backward on fake tensors while it compiles, which is no step of the program.
        if torch._guards.CompileContext.try_get() is not None:
            return run_backward(engine, *args, **kwargs)
        given = dict(zip(("tensors", "grad_tensors", "keep_graph", "create_graph"), args, strict=False)) | kwargs
        outputs, accumulates = given.get("tensors", ()), bool(given.get("accumulate_grad"))
        with _blocks.visited(outputs) if _blocks.waiting else contextlib.nullcontext():
            try:
                training.before_backward(outputs, given.get("grad_tensors"), accumulates)
                gradients = run_backward(engine, *args, **kwargs)
            except Exception as error:
                training.note_backward_failure(error)
                raise
            finally:
                training.after_backward(accumulates, bool(given.get("create_graph")))
        raise_checker_error()
        return gradients

    return wrapper


def hook_optimizers(undo: contextlib.ExitStack, training: Training) -> None:
    @never_compiled
    def before(optimizer: Optimizer, args: Any, kwargs: Any) -> Any:
        closure = args[1] if len(args) > 1 else kwargs.get("closure")
        training.before_update(optimizer, callable(closure))
        if not callable(closure) or not training.follower.needs_closures:
            return None

        @never_compiled
        def followed(*given: Any, **named: Any) -> Any:
            loss = closure(*given, **named)
            training.after_closure(optimizer)
            return loss

        return ((args[0], followed, *args[2:]), kwargs) if len(args) > 1 else (args, kwargs | {"closure": followed})

    @never_compiled
    def after(optimizer: Optimizer, args: Any, kwargs: Any) -> None:
        training.after_update(optimizer, StepSignal.OPTIMIZER)

    undo.enter_context(register_optimizer_step_pre_hook(before))
    undo.enter_context(register_optimizer_step_post_hook(after))
    if training.follower.sees_ops:
        wrap(undo, Optimizer, "zero_grad", functools.partial(around_zero_grad, training))


@hook
def end_clearing() -> None:
    note_clearing_gradients(False)


def around_zero_grad(training: Training, zero_grad: AnyFunction) -> AnyFunction:
    def wrapper(optimizer: Optimizer, /, *args: Any, **kwargs: Any) -> Any:
        try:
            training.before_clearing(optimizer)
            return zero_grad(optimizer, *args, **kwargs)
        finally:
            end_clearing()

    return wrapper


def hook_scalers(undo: contextlib.ExitStack, training: Training) -> None:
    def around_scale(scale: AnyFunction) -> AnyFunction:
        def wrapper(scaler: Any, *args: Any, **kwargs: Any) -> Any:
            scaled = scale(scaler, *args, **kwargs)
            training.note_loss_scale(scaler, next(iter([*args, *kwargs.values()]), None))
            return scaled

        return wrapper

    def around_step(step: AnyFunction) -> AnyFunction:
        def wrapper(scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
            result = step(scaler, optimizer, *args, **kwargs)
            training.note_scaler_decision(scaler, optimizer)
            return result

        return wrapper

    def around_update(signal: StepSignal | None, method: AnyFunction) -> AnyFunction:
        def wrapper(scaler: Any, *args: Any, **kwargs: Any) -> Any:
            if not scaler._enabled:
                return method(scaler, *args, **kwargs)
            training.before_update(scaler)
            try:
                return method(scaler, *args, **kwargs)
            finally:
                training.after_update(scaler, signal)

        return wrapper

    scaler = torch.amp.grad_scaler.GradScaler
    wrap(undo, scaler, "scale", around_scale)
    wrap(undo, scaler, "step", around_step)
    # A skipped step never reaches the optimizer, so it is update() that ends a step.
    for name, signal in (("unscale_", None), ("step", None), ("update", StepSignal.SCALER)):
        wrap(undo, scaler, name, functools.partial(around_update, signal))


def expose_custom_ops(undo: contextlib.ExitStack) -> None:
    """Turn off the shortcut by which a `torch.library.custom_op` passes the dispatcher, and so the observer."""
    overload = torch._ops.OpOverload
    set_shortcut = getattr(overload, "_enable_pyobj_dispatch", None)
    if set_shortcut is None:
        return

    def around(_: AnyFunction) -> AnyFunction:
        def postpone(op: Any, enabled: bool = True) -> None:
            set_shortcut(op, False)
            undo_later.callback(quietly, set_shortcut, op, enabled)

        return postpone

    undo_later = undo.enter_context(contextlib.ExitStack())
    wrap(undo, overload, "_enable_pyobj_dispatch", around)
    for definition in list(torch._library.custom_ops.OPDEFS.values()):
        if definition._opoverload._is_pyobj_dispatcher_enabled():
            definition._opoverload._enable_pyobj_dispatch(True)


def quietly(function: AnyFunction, *args: Any) -> None:
    # The op may have been removed since.
    with contextlib.suppress(RuntimeError):
        function(*args)
