"""Writes a bad step's file. The job's tensors are only read, and go to the host one at a time."""

import json
import math
from typing import Any

import torch
import torch.distributed as dist

from opscope import _core
from opscope._held import Held, HeldBuffers
from opscope._holders import Holders, plain_parts
from opscope._trees import has_memory


def dtype_name(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def has_nan(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() and tensor.element_size() > 1 and bool(tensor.isnan().any())


class Contents:
    def __init__(self) -> None:
        self.tensors: dict[str, torch.Tensor] = {}
        self._names: dict[int, str] = {}

    def add(self, name: str, tensor: torch.Tensor) -> dict[str, Any]:
        """A tensor that has several names is stored under the first."""
        if id(tensor) not in self._names:
            name = ascii(name)[1:-1]
            self._names[id(tensor)] = f"{name} {len(self.tensors)}" if name in self.tensors else name
            self.tensors[self._names[id(tensor)]] = tensor
        return {"name": self._names[id(tensor)], "dtype": dtype_name(tensor), "shape": list(tensor.shape)}

    def encode(self, value: Any) -> Any:
        if not isinstance(value, Held):
            return value.tolist()
        facts = {"is_array": value.is_array, "is_intact": value.is_intact()}
        tensor = value.tensor if has_memory(value.tensor) else torch.zeros_like(value.tensor, device="cpu")
        return self.add(f"data.{len(self.tensors)}", tensor) | facts

    def add_state(self, holders: Holders, buffers: HeldBuffers) -> dict[str, Any]:
        tensors, settings = {}, {}
        for name, kind, table, key in holders.slots():
            earlier = buffers.get(table, key) if kind == "buffer" else None
            value = table[key] if earlier is None else earlier
            if not isinstance(value, torch.Tensor):
                if math.isfinite(value):
                    settings[name] = value
                continue
            for suffix, part in plain_parts(value).items():
                # The step itself may have put it there.
                if kind == "parameter" or earlier is not None or not has_nan(part):
                    tensors[name + suffix] = self.add(name + suffix, part) | {"is_optional": kind == "attribute"}
        return {"tensors": tensors, "settings": settings}


def keep(bad: _core.BadStep, invocation: str, notes: dict[str, Any], holders: Holders, buffers: HeldBuffers) -> None:
    contents = Contents()
    text = json.dumps(contents.add_state(holders, buffers) | notes, default=contents.encode)
    tensors = list(contents.tensors.values())
    described = [(name, dtype_name(one), list(one.shape), one.nbytes) for name, one in contents.tensors.items()]
    on_host: list[torch.Tensor] = []

    def address_of(number: int) -> int:
        on_host.clear()
        on_host.append(tensors[number].detach().cpu().resolve_conj().resolve_neg().contiguous())
        return on_host[0].data_ptr()

    twins = {step["step"]: step["twin"] for step in notes["steps"]}
    _core.keep_step(bad, invocation, world_size(), twins, text, described, address_of)
