"""Finds the plain tensors that hold a tensor subclass's values. The recorded ops are those that run on them."""

from collections.abc import Iterable
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor

PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter, FakeTensor)


def attribute_names(tensor: Any) -> list[str]:
    # A collective's result must not be read before the program has waited for it.
    if not getattr(tensor, "completed", True):
        return []
    if hasattr(tensor, "__tensor_flatten__"):
        return list(tensor.__tensor_flatten__()[0])
    if type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
        return []
    slots = [name for base in type(tensor).__mro__ for name in vars(base).get("__slots__", ())]
    return [*vars(tensor), *slots]


def inner_tensors(tensor: torch.Tensor) -> dict[str, torch.Tensor]:
    """Return them by a suffix for their names, which is empty if there is only one."""
    if type(tensor) in PLAIN_TYPES:
        return {"": tensor}
    found = {
        f".{name}{suffix}": plain
        for name in attribute_names(tensor)
        if isinstance(inner := getattr(tensor, name, None), torch.Tensor) and inner is not tensor
        for suffix, plain in inner_tensors(inner).items()
    }
    floating = {suffix: plain for suffix, plain in found.items() if plain.is_floating_point() or plain.is_complex()}
    found = floating or found
    return found if len(found) > 1 else {"": next(iter(found.values()), tensor)}


def handles(values: Iterable[object]) -> list[int]:
    """Return the addresses by which the adapter knows the tensors among these."""
    tensors = (value for value in values if isinstance(value, torch.Tensor))
    return [plain._cdata for tensor in tensors for plain in inner_tensors(tensor).values()]
