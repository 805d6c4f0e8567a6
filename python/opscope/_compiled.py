"""Records each call of inductor's code as one op, from outside anything that torch.compile looks at."""

import contextlib
import sys
from typing import Any

import torch

from opscope import _core
from opscope._boot._opscope_import_watcher import after_import
from opscope._guards import hook, unobserved
from opscope._subclasses import handles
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


@hook
def begin(graph: Any, inputs: Any, begun: list[list[Any]]) -> None:
    is_backward = bool(graph.fx_kwargs.get("is_backward"))
    is_training_forward = not is_backward and not graph.fx_kwargs.get("is_inference")
    # The code empties `inputs` to free them early, so only those that it writes to are kept.
    mutated = [inputs[index] for index in graph.mutated_input_idxs]
    if _core.begin_region(handles(inputs), handles(mutated), is_training_forward, is_backward):
        begun.append(mutated)


@unobserved
def end(outputs: Any, threw: bool) -> None:
    _core.end_opaque_call(handles(outputs if isinstance(outputs, list | tuple) else [outputs]), threw)


def around_region(call: AnyFunction) -> AnyFunction:
    def wrapper(graph: Any, inputs: Any) -> Any:
        # Filled by begin(), since a signal handler may raise before a result of that could be stored.
        begun: list[list[Any]] = []
        outputs, threw = None, True
        try:
            begin(graph, inputs, begun)
            outputs, threw = call(graph, inputs), False
            return outputs
        finally:
            if begun:
                _core.uninterrupted(end, outputs, threw)

    return wrapper
