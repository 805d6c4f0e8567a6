"""Holds models and optimizers weakly.

These have none of the callbacks of weakref's containers, in which a signal handler's exception would be lost.
"""

import weakref
from collections.abc import Iterable

import torch
from torch.nn import Module
from torch.optim import Optimizer

LATEST_MODELS = 4


class WeakOptimizers:
    def __init__(self, optimizers: Iterable[Optimizer] = ()) -> None:
        self._references = {id(optimizer): weakref.ref(optimizer) for optimizer in optimizers}

    def __contains__(self, optimizer: Optimizer) -> bool:
        return id(optimizer) in self._references and self._references[id(optimizer)]() is optimizer

    def __len__(self) -> int:
        return len(self._references)

    def add(self, optimizer: Optimizer) -> bool:
        """Return whether it is new."""
        is_new = optimizer not in self
        self._references[id(optimizer)] = weakref.ref(optimizer)
        return is_new

    def alive(self) -> list[Optimizer]:
        return [optimizer for reference in self._references.values() if (optimizer := reference()) is not None]


class WeakModels:
    """Gives each with the prefix of its names, the oldest first."""

    def __init__(self) -> None:
        self._models: dict[int, tuple[weakref.ref[Module], str]] = {}
        self._holders: dict[int, int] = {}  # by a tensor's id, the number of the last model that came with it
        self._added = 0
        self._sweep_at = 0

    def __len__(self) -> int:
        return len(self._models)

    def add(self, model: Module, prefix: str, tensors: Iterable[torch.Tensor]) -> None:
        if len(self._models) >= self._sweep_at:
            self._drop_dead()
        self._added += 1
        self._models[self._added] = weakref.ref(model), prefix
        self._holders.update((id(tensor), self._added) for tensor in tensors)

    def alive(self) -> list[tuple[Module, str]]:
        return self._alive_among(list(self._models))

    def latest_and_holders(self, tensors: Iterable[torch.Tensor]) -> list[tuple[Module, str]]:
        numbers = {self._holders.get(id(tensor), 0) for tensor in tensors}
        return self._alive_among(sorted(numbers.union(range(self._added, self._added - LATEST_MODELS, -1))))

    def _alive_among(self, numbers: Iterable[int]) -> list[tuple[Module, str]]:
        entries = filter(None, map(self._models.get, numbers))
        return [(model, prefix) for reference, prefix in entries if (model := reference()) is not None]

    def _drop_dead(self) -> None:
        """Only when the list has doubled, so that it takes constant time for each model."""
        self._models = {number: entry for number, entry in list(self._models.items()) if entry[0]() is not None}
        self._holders = {key: number for key, number in list(self._holders.items()) if number in self._models}
        self._sweep_at = 2 * len(self._models) + 1
