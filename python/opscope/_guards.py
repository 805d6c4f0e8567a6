"""Runs opscope's Python inside the user's program without the program noticing."""

import functools
import traceback
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import torch
from torch._C._dynamo import eval_frame

from opscope import _core
from opscope._results import NonFiniteError

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])


def never_compiled(function: F) -> F:
    """Keep torch.compile off this function's own frame."""
    frames: Any = eval_frame
    if hasattr(frames, "set_code_exec_strategy"):
        actions = frames._FrameAction
        frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(actions.SKIP, actions.DEFAULT))
    else:
        frames.skip_code(function.__code__)
    return function


def unobserved(function: Callable[P, R]) -> Callable[P, R]:
    """Hide the function, and all that it calls, from torch.compile and from `__torch_function__`."""

    @functools.wraps(function)
    @never_compiled
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        compiler = eval_frame.set_eval_frame(None)
        try:
            with torch._C.DisableTorchFunction():
                return function(*args, **kwargs)
        finally:
            eval_frame.set_eval_frame(compiler)

    return wrapper


def hook(function: Callable[P, None]) -> Callable[P, None]:
    """Make an unobserved function that runs only while recording, and whose failure ends nothing but that."""

    @unobserved
    def guarded(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            function(*args, **kwargs)
        except NonFiniteError:
            raise
        except Exception as error:
            _core.stop(_core.Outcome.RECORDER_FAILED, ascii(error))

    @functools.wraps(function)
    @never_compiled
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> None:
        if not torch.compiler.is_compiling() and _core.is_recording():
            _core.uninterrupted(guarded, *args, **kwargs)

    return wrapper


def encodable(text: str) -> str:
    """Escape the lone surrogates that stand for undecodable bytes."""
    return text.encode(errors="backslashreplace").decode()


def exception_text(exception: BaseException) -> str:
    # The program may have read its secrets into the environment since the recording began.
    _core.learn_secrets()
    return encodable("".join(traceback.format_exception_only(exception)).strip())
