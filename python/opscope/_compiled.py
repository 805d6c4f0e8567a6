"""Records each call of inductor's code as one op, from outside anything that torch.compile looks at."""

import contextlib
import sys
from collections.abc import Iterable
from typing import Any

import torch

from opscope import _core
from opscope._boot._opscope_import_watcher import after_import
from opscope._labels import handle
from opscope._shield import never_compiled, unobserved
from opscope._wrapping import AnyFunction, wrap

OUTPUT_CODE = "torch._inductor.output_code"


def install(undo: contextlib.ExitStack, eager: bool) -> None:
    """Both modules take seconds to import, so that is left to the program."""
    later = undo.enter_context(contextlib.ExitStack())

    def wrap_regions() -> None:
        wrap(later, sys.modules[OUTPUT_CODE].CompiledFxGraph, "__call__", around_region)

    def stop_compiling() -> None:
        later.enter_context(torch.compiler.set_stance("force_eager"))

    undo.callback(after_import(OUTPUT_CODE, wrap_regions).cancel)
    if eager:
        undo.callback(after_import("torch._dynamo", stop_compiling).cancel)


@unobserved
def handles(values: Iterable[Any]) -> list[int]:
    return [handle(value) for value in values if isinstance(value, torch.Tensor)]


@never_compiled
def begin(graph: Any, inputs: Any, mutated: list[Any]) -> bool:
    is_backward = bool(graph.fx_kwargs.get("is_backward"))
    is_training_forward = not is_backward and not graph.fx_kwargs.get("is_inference")
    mutated += map(inputs.__getitem__, graph.mutated_input_idxs)
    return _core.begin_region(handles(inputs), handles(mutated), is_training_forward, is_backward)


def around_region(call: AnyFunction) -> AnyFunction:
    def wrapper(graph: Any, inputs: Any) -> Any:
        # The code empties `inputs` to free them early, so only those that it writes to are kept.
        mutated: list[Any] = []
        try:
            is_recorded = _core.is_recording() and begin(graph, inputs, mutated)
        except Exception as error:
            is_recorded = False
            _core.stop(_core.Outcome.RECORDER_FAILED, ascii(error))
        if not is_recorded:
            return call(graph, inputs)
        try:
            outputs = call(graph, inputs)
        except BaseException:
            _core.end_region([], True)
            raise
        _core.end_region(handles(outputs if isinstance(outputs, list | tuple) else [outputs]), False)
        return outputs

    return wrapper
