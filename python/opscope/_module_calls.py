"""Has the recorder told when a module is called and what it returns. src/python/module_calls.cpp says how."""

import contextlib
from typing import Any

import torch
from torch.nn import Module

from opscope import _core
from opscope._guards import hook, never_compiled
from opscope._subclasses import handles


@hook
def add_handles(tensor: torch.Tensor, found: list[int]) -> None:
    found.extend(handles([tensor]))


@never_compiled
def watch_subclass(cls: type[Module], /, **kwargs: Any) -> None:
    super(Module, cls).__init_subclass__(**kwargs)
    _core.watch_module_class(cls)


def install(undo: contextlib.ExitStack, sees_ops: bool) -> None:
    _core.watch_module_calls(Module, torch.Tensor, add_handles, sees_ops)
    undo.callback(_core.unwatch_module_calls)
    # Otherwise a class that is defined later is found at its first op, which is too late for that call.
    if "__init_subclass__" not in vars(Module):
        added: Any = classmethod(watch_subclass)
        type.__setattr__(Module, "__init_subclass__", added)

        @undo.callback
        def remove() -> None:
            if vars(Module).get("__init_subclass__") is added:
                delattr(Module, "__init_subclass__")
