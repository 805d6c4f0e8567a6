"""Tells the recorder what each optimizer is, how its groups are set, and which parameters are in them."""

import inspect
import numbers
import weakref
from collections.abc import Mapping
from typing import Any

import torch
from torch.optim import Optimizer

from opscope import _core
from opscope._guards import encodable
from opscope._labels import parameters_of, placements_of
from opscope._subclasses import handles, inner_tensors

# Name, position in a tuple, value, and the handle of a tensor that holds the value instead.
Setting = tuple[str, int, bool | int | float | str, int]

# A longer list has an entry for each parameter.
LONGEST_TUPLE = 8
PER_PARAMETER = ("params", "param_names")


def setting_of(name: str, item: int, value: object) -> Setting | None:
    if type(value) is float or type(value) is bool:
        return name, item, value, 0
    if isinstance(value, torch.Tensor):
        return (name, item, 0, handles([value])[0]) if value.numel() == 1 else None
    if isinstance(value, str):
        return name, item, encodable(value), 0
    if isinstance(value, numbers.Integral):
        return (name, item, int(value), 0) if int(value).bit_length() < 64 else None
    return (name, item, float(value), 0) if isinstance(value, numbers.Real) else None


def settings_of(group: Mapping[Any, Any]) -> list[Setting]:
    settings: list[Setting | None] = []
    for key, value in group.items():
        if value is None or key in PER_PARAMETER:
            continue
        name = encodable(str(key))
        if not isinstance(value, tuple | list):
            settings.append(setting_of(name, 0, value))
        elif len(value) <= LONGEST_TUPLE:
            settings.extend(setting_of(name, item, part) for item, part in enumerate(value, 1))
    return [setting for setting in settings if setting is not None]


def torch_type_of(optimizer: Optimizer) -> str:
    """Return the class of torch's whose step it runs, if it has no other."""

    def step_of(cls: type[Any]) -> object:
        # Torch puts a wrapper of the step into each class that gets an instance.
        return inspect.unwrap(cls.step)

    own = type(optimizer)
    base = next(cls for cls in own.__mro__ if getattr(torch.optim, cls.__name__, None) is cls)
    return base.__name__ if base is not Optimizer and step_of(base) is step_of(own) else ""


def trained_parameters(optimizer: Optimizer) -> list[tuple[torch.Tensor, int]]:
    groups = enumerate(getattr(optimizer, "param_groups", ()))
    return [(parameter, index) for index, group in groups for parameter in group["params"] if parameter.requires_grad]


def tensors_by_parameter(optimizer: Optimizer) -> list[tuple[int, int]]:
    """Return the handles of each parameter, its gradient and its state, with the parameter's number."""
    states = getattr(optimizer, "state", {})
    found = []
    for number, parameter in enumerate(parameters_of(optimizer), 1):
        state = states.get(parameter, {})
        gradient = parameter.grad if parameter.is_leaf else None
        tensors = [parameter, gradient, *(state.values() if isinstance(state, Mapping) else ())]
        found += [(handle, number) for handle in handles(tensors)]
    return found


class Optimizers:
    def __init__(self) -> None:
        self._ids: dict[int, tuple[weakref.ref[Optimizer], int]] = {}

    def note_update(self, optimizer: Optimizer) -> None:
        groups = [settings_of(group) for group in getattr(optimizer, "param_groups", ())]
        _core.note_update(self._id_of(optimizer), groups)

    def enter_step(self, optimizer: Optimizer) -> None:
        """A step that is not torch's own may hand pointers to a kernel."""
        if not torch_type_of(optimizer):
            name = encodable(type(optimizer).__name__)
            _core.enter_container(id(optimizer), name, True, tensors_by_parameter(optimizer))

    def leave_step(self, optimizer: Optimizer) -> None:
        if not torch_type_of(optimizer):
            _core.leave_container(id(optimizer), tensors_by_parameter(optimizer))

    def note_scaler_decision(self, scaler: Any, optimizer: object) -> None:
        """The flags stay on their devices, and the recorder reads them without waiting."""
        state = getattr(scaler, "_per_optimizer_states", {}).get(id(optimizer), {})
        if flags := handles(state.get("found_inf_per_device", {}).values()):
            _core.note_scaler_decision(self._id_of(optimizer) if isinstance(optimizer, Optimizer) else 0, flags)

    def note_initial_parameters(self, optimizer: Optimizer) -> None:
        found = [(plain, 0, group) for one, group in trained_parameters(optimizer) for plain in handles([one])]
        _core.note_parameters(self._id_of(optimizer), True, found)

    def note_updated_parameters(self, optimizer: Optimizer) -> None:
        found = []
        for parameter, group in trained_parameters(optimizer):
            gradient = parameter.grad
            if type(parameter) is torch.nn.Parameter and type(gradient) is torch.Tensor:
                found.append((parameter._cdata, gradient._cdata, group))
            elif (
                gradient is None
                or type(gradient) is torch.Tensor
                or placements_of(gradient) == placements_of(parameter)
            ):
                parts = {} if gradient is None else inner_tensors(gradient)
                for suffix, plain in inner_tensors(parameter).items():
                    part = parts.get(suffix, next(iter(parts.values())))._cdata if parts else 0
                    found.append((plain._cdata, part, group))
        _core.note_parameters(self._id_of(optimizer), False, found)
        _core.note_loop_event(_core.LoopEvent.UPDATE, self._id_of(optimizer))

    def note_clearing(self, optimizer: Optimizer) -> None:
        known = self._ids.get(id(optimizer))
        number = known[1] if known is not None and known[0]() is optimizer else 0
        has_gradient = any(one.is_leaf and one.grad is not None for one in parameters_of(optimizer))
        _core.note_loop_event(_core.LoopEvent.CLEAR, number, count=int(has_gradient))

    def _id_of(self, optimizer: Optimizer) -> int:
        known = self._ids.get(id(optimizer))
        if known is None or known[0]() is not optimizer:
            defaults = settings_of(getattr(optimizer, "defaults", {}))
            number = _core.add_optimizer(type(optimizer).__name__, torch_type_of(optimizer), defaults)
            known = self._ids[id(optimizer)] = weakref.ref(optimizer), number
        return known[1]
