"""Tells the recorder when a CUDA graph is captured, and has each replay recorded as one op."""

import contextlib
import functools
import weakref
from typing import Any

import torch

from opscope import _core
from opscope._guards import hook
from opscope._wrapping import AnyFunction, wrap

_captured: dict[int, weakref.ref[Any]] = {}


def install(undo: contextlib.ExitStack) -> None:
    wrap(undo, torch.cuda.CUDAGraph, "capture_begin", around_capture_begin)
    wrap(undo, torch.cuda.CUDAGraph, "capture_end", around_capture_end)
    wrap(undo, torch.cuda.CUDAGraph, "replay", around_replay)
    undo.callback(_captured.clear)


@hook
def begin_capture(graph: object) -> None:
    address = id(graph)

    def forget(*_: object) -> None:
        _captured.pop(address, None)
        _core.forget_graph(address)

    _captured[address] = weakref.ref(graph, functools.partial(_core.uninterrupted, forget))
    _core.begin_capture(address)


def around_capture_begin(capture_begin: AnyFunction) -> AnyFunction:
    def wrapper(graph: object, /, *args: Any, **kwargs: Any) -> Any:
        result = capture_begin(graph, *args, **kwargs)
        begin_capture(graph)
        return result

    return wrapper


def around_capture_end(capture_end: AnyFunction) -> AnyFunction:
    def wrapper(graph: object, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return capture_end(graph, *args, **kwargs)
        finally:
            _core.end_capture()

    return wrapper


def around_replay(replay: AnyFunction) -> AnyFunction:
    def wrapper(graph: object, /, *args: Any, **kwargs: Any) -> Any:
        threw = True
        try:
            _core.begin_replay(id(graph))
            result, threw = replay(graph, *args, **kwargs), False
            return result
        finally:
            _core.end_replay(threw)

    return wrapper
