"""Finds the models and optimizers whose tensors a step depends on, under names that another run finds them by."""

import collections
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import torch
from torch.nn import Module
from torch.optim import Optimizer

from opscope import _core
from opscope._labels import parameters_of
from opscope._places import children_of
from opscope._subclasses import inner_tensors
from opscope._trees import has_memory, is_plain_tensor
from opscope._weak import WeakOptimizers

T = TypeVar("T")

# Each looks at every object in the process.
MOST_SEARCHES = 16
MOST_MODELS = 64


class Slot(NamedTuple):
    """A place that holds a tensor or a setting."""

    name: str
    kind: str  # "parameter", "buffer" or "attribute"
    table: Any
    key: Any


def numbered(things: Iterable[T]) -> Iterator[tuple[str, T]]:
    seen: collections.Counter[str] = collections.Counter()
    for thing in things:
        kind = type(thing).__name__
        yield f"{kind}.{seen[kind]}" if seen[kind] else kind, thing
        seen[kind] += 1


def plain_parts(tensor: torch.Tensor) -> dict[str, torch.Tensor]:
    return {
        suffix: part for suffix, part in inner_tensors(tensor).items() if is_plain_tensor(part) and has_memory(part)
    }


def is_setting(key: str, value: object) -> bool:
    """A whole number may be a handle or a wrapper's own count, and so is left alone."""
    return type(value) is float or key == "training" or (isinstance(value, torch.Tensor) and not value.requires_grad)


class Holders:
    def __init__(self) -> None:
        self.optimizers = WeakOptimizers()
        self.scaler: weakref.ref[Any] | None = None
        self._called: list[weakref.ref[Module]] = []
        self._roots: list[weakref.ref[Module]] = []
        self._known: dict[int, weakref.ref[Module]] = {}
        self._searches = 0
        self._is_stale = False

    def add_optimizer(self, optimizer: Optimizer) -> bool:
        """Return whether it is new."""
        is_new = self.optimizers.add(optimizer)
        self._is_stale |= is_new
        return is_new

    def add_model(self, model: Module) -> bool:
        """Return whether it is new, and has state."""
        own = vars(model)
        is_known = id(model) in self._known and self._known[id(model)]() is model
        if is_known or not (own.get("_modules") or own.get("_parameters") or own.get("_buffers")):
            return False
        self._called = [*(one for one in self._called if one() is not None), weakref.ref(model)][-MOST_MODELS:]
        self._is_stale = True
        return True

    def modules(self) -> Iterator[tuple[str, Module]]:
        if self._is_stale:
            self._find_roots()
        for name, root in numbered(one for reference in self._roots if (one := reference()) is not None):
            yield from Module.named_modules(root, prefix=name)

    def slots(self) -> Iterator[Slot]:
        for path, module in self.modules():
            for kind, table in (("parameter", module._parameters), ("buffer", module._buffers)):
                yield from (Slot(f"{path}.{key}", kind, table, key) for key, one in table.items() if one is not None)
            own = vars(module)
            yield from (
                Slot(f"{path}.{key}", "attribute", own, key) for key, one in own.items() if is_setting(key, one)
            )
        for name, optimizer in numbered(self.optimizers.alive()):
            trained = list(parameters_of(optimizer))
            yield from (Slot(f"{name}.{place}", "parameter", trained, place) for place in range(len(trained)))
        scaler = self.scaler and self.scaler()
        if getattr(scaler, "_scale", None) is not None:
            yield Slot("GradScaler.scale", "attribute", vars(scaler), "_scale")

    def _find_roots(self) -> None:
        """A compiled function calls its models unseen, so those of the optimizers come first in every run."""
        self._is_stale = False
        self._searches += 1
        modules = _core.instances_of(Module) if self._searches <= MOST_SEARCHES else []
        parents = {id(child): parent for parent in modules for child in children_of(parent)}
        owners = {id(one): module for module in modules for one in own_parameters(module)}
        trained = [owners.get(id(one)) for optimizer in self.optimizers.alive() for one in parameters_of(optimizer)]
        roots: dict[int, Module] = {}
        for module in [*trained, *(reference() for reference in self._called)]:
            climbed = set()
            while id(module) in parents and id(module) not in climbed:
                climbed.add(id(module))
                module = parents[id(module)]
            if module is not None:
                roots.setdefault(id(module), module)
        self._roots = list(map(weakref.ref, roots.values()))[-MOST_MODELS:]
        self._known = {id(module): weakref.ref(module) for _, module in self.modules()}


def own_parameters(module: Module) -> list[Any]:
    """Also for a module that is half built, or a proxy for a scripted one."""
    table = vars(module).get("_parameters")
    return list(table.values()) if isinstance(table, dict) else []
