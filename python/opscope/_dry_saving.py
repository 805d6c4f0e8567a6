"""Has a dry run save empty checkpoints. Fake tensors cannot be saved, and the program may go on to rename its file."""

import contextlib
import functools
import sys
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor

from opscope._boot._opscope_import_watcher import after_import
from opscope._wrapping import AnyFunction, wrap


def save_nothing(save: AnyFunction) -> AnyFunction:
    def wrapper(obj: object, f: Any, *args: Any, **kwargs: Any) -> None:
        save({}, f)

    return wrapper


def flatten_nothing(_: AnyFunction) -> AnyFunction:
    return lambda *args, **kwargs: {}


def tell_storages_apart(storage_ptr: AnyFunction) -> AnyFunction:
    """All fake tensors lie at address 0, and would pass for tied weights."""
    return lambda tensor: tensor.untyped_storage()._cdata if isinstance(tensor, FakeTensor) else storage_ptr(tensor)


def install(undo: contextlib.ExitStack) -> None:
    wrap(undo, torch, "save", save_nothing)
    later = undo.enter_context(contextlib.ExitStack())
    # Programs import save_file by name, so it is the functions below that which are wrapped.
    wrappers = {"_flatten": flatten_nothing, "_flatten_as_ptr": flatten_nothing, "storage_ptr": tell_storages_apart}

    def wrap_in(module: str) -> None:
        for name, around in wrappers.items():
            if hasattr(sys.modules[module], name):
                wrap(later, sys.modules[module], name, around)

    for module in ("safetensors.torch", "transformers.pytorch_utils"):
        undo.callback(after_import(module, functools.partial(wrap_in, module)).cancel)
