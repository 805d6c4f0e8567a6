"""Tells the recorder which tensors are parameters, buffers and optimizer state, and what they are called."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from torch.nn import Module
from torch.optim import Optimizer

from opscope import _core
from opscope._core import Role
from opscope._guards import encodable
from opscope._subclasses import inner_tensors
from opscope._weak import WeakModels, WeakOptimizers

FEW = 16


def placements_of(tensor: Any) -> Any:
    return tensor.placements if hasattr(tensor, "_local_tensor") and hasattr(tensor, "placements") else None


def label(tensor: Any, role: Role, name: str, key: str = "", owner: str = "") -> None:
    """Optimizer state has its parameter's name, and a key."""
    placements = placements_of(tensor)
    if placements is None:
        for suffix, plain in inner_tensors(tensor).items():
            _core.label(plain._cdata, role, name, key, suffix, owner)
        return
    shape: Sequence[int] = ()
    offset: Sequence[int] = ()
    if role == Role.PARAMETER and tensor._local_tensor.shape != tensor.shape:
        from torch.distributed.tensor._utils import compute_local_shape_and_global_offset

        # A placement of the program's own making may have no offset, and its shards then go by their norms.
        with contextlib.suppress(Exception):
            _, offset = compute_local_shape_and_global_offset(tensor.shape, tensor.device_mesh, placements)
            shape = tensor.shape
    for suffix, plain in inner_tensors(tensor).items():
        _core.label(plain._cdata, role, name, key, suffix, owner, ", ".join(map(repr, placements)), shape, offset)


def members(model: Module, prefix: str) -> Iterator[tuple[str, torch.Tensor, Role]]:
    """Read the modules' own tables, since wrappers override `named_parameters` and gather shards in it."""
    for path, module in Module.named_modules(model, prefix=prefix):
        for table, role in ((module._parameters, Role.PARAMETER), (module._buffers, Role.BUFFER)):
            for name, tensor in list(table.items()):
                if tensor is not None:
                    yield encodable(f"{path}.{name}" if path else name), tensor, role


class Labels:
    """Names the tensors of models and optimizers, and names them again after those were replaced."""

    def __init__(self) -> None:
        self._models = WeakModels()
        self._optimizers = WeakOptimizers()
        self._stepping = WeakOptimizers()

    def add_model(self, model: Module, prefix: str) -> bool:
        """Return whether it has parameters."""
        found = list(members(model, prefix))
        for name, tensor, role in found:
            label(tensor, role, name)
        if found:
            self._models.add(model, prefix, (tensor for _, tensor, _ in found))
        return any(role == Role.PARAMETER for _, _, role in found)

    def add_optimizer(self, optimizer: Optimizer) -> bool:
        """For each update. Return whether it is new."""
        self._stepping.add(optimizer)
        return self._optimizers.add(optimizer)

    def end_step(self) -> None:
        self._stepping = WeakOptimizers()

    def parameters(self) -> Iterator[torch.Tensor]:
        for model, prefix in self._models.alive():
            yield from (tensor for _, tensor, role in members(model, prefix) if role == Role.PARAMETER)

    def refresh(self, leaves: Iterable[int] = ()) -> None:
        label_all(self._models.alive(), self._optimizers.alive(), leaves)

    def refresh_in_use(self, leaves: Iterable[int] = ()) -> None:
        """Leave out what is idle if there is much of it, since a sweep comes here for each of its models."""
        if len(self._models) + len(self._optimizers) <= FEW:
            self.refresh(leaves)
            return
        optimizers = self._stepping.alive()
        trained = (parameter for optimizer in optimizers for parameter in parameters_of(optimizer))
        label_all(self._models.latest_and_holders(trained), optimizers, leaves)


def label_all(models: Iterable[tuple[Module, str]], optimizers: Iterable[Optimizer], leaves: Iterable[int]) -> None:
    names: dict[int, str] = {}
    for model, prefix in models:
        for name, tensor, role in members(model, prefix):
            names.setdefault(id(tensor), name)
            label(tensor, role, name)
    for optimizer in optimizers:
        for parameter in parameters_of(optimizer):
            label(parameter, Role.PARAMETER, "")
            name = names.get(id(parameter), "")
            owner = name and name + next(iter(inner_tensors(parameter)))
            for key, state in getattr(optimizer, "state", {}).get(parameter, {}).items():
                if isinstance(state, torch.Tensor):
                    label(state, Role.OPTIMIZER_STATE, name, encodable(str(key)), owner)
    for leaf in leaves:
        _core.label(leaf, Role.PARAMETER, "")


def parameters_of(optimizer: Optimizer) -> Iterator[torch.Tensor]:
    for group in getattr(optimizer, "param_groups", ()):
        yield from group["params"]
