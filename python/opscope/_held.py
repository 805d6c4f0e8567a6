"""Holds on to what a step begins with, and may have overwritten by the time that it turns out bad."""

import weakref
from typing import Any

import torch
from torch.nn import Module

from opscope._holders import Holders
from opscope._trees import Tree, flatten, has_memory, is_plain_tensor

SMALL_BYTES = 1 << 20
LARGEST_BUFFER_BYTES = 4 << 20
MOST_BUFFER_BYTES = 64 << 20


class Held:
    """A tensor that is either copied, or watched for writes."""

    def __init__(self, value: Any, copies: bool) -> None:
        self.is_array = not isinstance(value, torch.Tensor)
        self._version = None
        if self.is_array:
            self.tensor = torch.from_numpy(value.copy())
        elif copies or value.is_inference():
            self.tensor = value.detach().clone()
        else:
            self.tensor = value.detach() if value.requires_grad else value
            self._version = value._version

    def is_intact(self) -> bool:
        return self._version is None or (self._version == self.tensor._version and has_memory(self.tensor))


def must_copy_from_batch(value: Any) -> bool:
    """Workers hand tensors over in shared memory, of which there may be little, and with a descriptor for each."""
    return value.nbytes <= SMALL_BYTES or (isinstance(value, torch.Tensor) and value.is_cpu and value.is_shared())


class HeldTree:
    def __init__(self, value: object, copies: bool, most_bytes: int, is_batch: bool) -> None:
        self.leaves: list[Held] = []
        self.bytes = 0

        def hold(leaf: Any) -> Held | None:
            is_computed = isinstance(leaf, torch.nn.Parameter) or getattr(leaf, "grad_fn", None) is not None
            if (is_computed and not is_batch) or self.bytes + leaf.nbytes > most_bytes:
                return None
            self.bytes += leaf.nbytes
            self.leaves.append(Held(leaf, copies or (is_batch and must_copy_from_batch(leaf))))
            return self.leaves[-1]

        self.tree: Tree = flatten(value, hold)

    def is_intact(self) -> bool:
        return all(leaf.is_intact() for leaf in self.leaves)


class HeldBuffers:
    """Copies of the small buffers, such as a batch norm's statistics, which a bad forward pass spoils."""

    def __init__(self) -> None:
        self._copies: dict[tuple[int, str], tuple[weakref.ref[Module], torch.Tensor]] = {}

    def choose(self, holders: Holders) -> None:
        earlier, self._copies, room = self._copies, {}, MOST_BUFFER_BYTES
        for _, module in holders.modules():
            for key, buffer in module._buffers.items():
                if buffer is None or not is_plain_tensor(buffer) or not has_memory(buffer):
                    continue
                if buffer.nbytes > min(room, LARGEST_BUFFER_BYTES):
                    continue
                room -= buffer.nbytes
                known = earlier.get((id(module._buffers), key))
                if known is None or known[0]() is not module:
                    with torch.inference_mode(False):
                        known = weakref.ref(module), buffer.detach().clone()
                self._copies[id(module._buffers), key] = known

    def renew(self) -> None:
        groups: dict[tuple[torch.device, torch.dtype], tuple[list[torch.Tensor], list[torch.Tensor]]] = {}
        for place, (reference, kept) in list(self._copies.items()):
            module = reference()
            buffer = None if module is None else module._buffers.get(place[1])
            if (
                buffer is None
                or buffer.shape != kept.shape
                or (kind := (buffer.device, buffer.dtype)) != (kept.device, kept.dtype)
            ):
                del self._copies[place]
                continue
            copies, buffers = groups.setdefault(kind, ([], []))
            copies.append(kept)
            buffers.append(buffer.detach() if buffer.requires_grad else buffer)
        for copies, buffers in groups.values():
            torch._foreach_copy_(copies, buffers)

    def get(self, table: object, key: str) -> torch.Tensor | None:
        found = self._copies.get((id(table), key))
        return None if found is None else found[1]
