"""Records each launch of a Triton kernel as one op. The recorder finds out which tensors it has written."""

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any

import torch

from opscope import _core
from opscope._boot._opscope_import_watcher import after_import
from opscope._guards import encodable, hook
from opscope._subclasses import handles
from opscope._wrapping import AnyFunction, wrap

# The outermost launch is the op, so the trial runs of an autotuner are not recorded.
LAUNCHERS = {
    "triton.runtime.jit": "JITFunction",
    "triton.runtime.autotuner": "Autotuner",
    "triton.runtime.interpreter": "InterpretedFunction",
}


def install(undo: contextlib.ExitStack) -> None:
    later = undo.enter_context(contextlib.ExitStack())

    def wrap_launches(module: str) -> None:
        wrap(later, getattr(sys.modules[module], LAUNCHERS[module]), "run", around_launch)

    for module in LAUNCHERS:
        undo.callback(after_import(module, functools.partial(wrap_launches, module)).cancel)


def name_of(kernel: Any) -> str:
    while hasattr(kernel, "fn"):
        kernel = kernel.fn
    return encodable(kernel.__name__)


def parts_of(argument: Any) -> Iterator[Any]:
    """A descriptor or a reinterpreted tensor stands for its base, and a constexpr for its value."""
    if isinstance(argument, tuple | list):
        for part in argument:
            yield from parts_of(part)
    elif isinstance(argument, torch.Tensor | int | float | str):
        yield argument
    else:
        yield getattr(argument, "base", getattr(argument, "value", None))


@hook
def begin(kernel: Any, args: tuple[Any, ...], kwargs: dict[str, Any], begun: list[bool]) -> None:
    given = dict(zip(kernel.arg_names, args, strict=False)) | kwargs
    tensors: list[tuple[int, int, int]] = []
    scalars: list[tuple[int, int, bool | int | float | str]] = []
    for slot, name in enumerate(kernel.arg_names):
        argument = given.get(name)
        for item, part in enumerate(parts_of(argument), int(isinstance(argument, tuple | list))):
            if isinstance(part, torch.Tensor):
                tensors.extend((slot, item, handle) for handle in handles([part]))
            elif isinstance(part, str):
                scalars.append((slot, item, encodable(part)))
            elif isinstance(part, float) or (isinstance(part, int) and part.bit_length() < 64):
                scalars.append((slot, item, part))
    if _core.begin_triton_kernel(name_of(kernel), kernel.arg_names, tensors, scalars):
        begun.append(True)


def around_launch(run: AnyFunction) -> AnyFunction:
    def wrapper(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("warmup") or not _core.is_observing():
            return run(kernel, *args, **kwargs)
        # Filled by begin(), since a signal handler may raise before a result of that could be stored.
        begun: list[bool] = []
        threw = True
        try:
            begin(kernel, args, kwargs, begun)
            result, threw = run(kernel, *args, **kwargs), False
            return result
        finally:
            if begun:
                _core.end_opaque_call([], threw)

    return wrapper
