"""Puts a kept step in the place of an early step of the same program, and ends the program after it."""

import contextlib
import json
import weakref
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch.nn import Module
from torch.optim import Optimizer

from opscope import _core, _keeping, _random_state, _trees
from opscope._follower import Arguments, BatchFacts, Follower
from opscope._holders import Holders, plain_parts
from opscope._model_calls import ModelCalls

Described = dict[str, Any]


def is_alike(live: torch.Tensor, kept: torch.Tensor) -> bool:
    """Compiled code rounds differently, and a NaN that the program has just made again must keep its origin."""
    if live.shape != kept.shape or live.dtype != kept.dtype:
        return False
    if not live.is_floating_point():
        return torch.equal(live, kept)
    live, kept = live.float(), kept.float()
    if not live.isfinite().all() or not kept.isfinite().all():
        return torch.equal(live.isfinite(), kept.isfinite()) and is_alike(
            live.nan_to_num(0, 0, 0), kept.nan_to_num(0, 0, 0)
        )
    return torch.allclose(live, kept, rtol=2e-2, atol=1e-5)


class KeptStep:
    def __init__(self, file: _core.KeptFile, step: int) -> None:
        self._file = file
        contents = json.loads(file.contents)
        self.tensors: dict[str, Described] = contents["tensors"]
        self.settings: dict[str, float] = contents["settings"]
        self.alternates: bool = contents["alternates"]
        self.steps: dict[int, Described] = {one["step"]: one for one in contents["steps"] if one["step"] <= step}
        own = self.steps[step]
        # By the numbers that they have in this run.
        self.batches = {
            (one["source"], one["number"] - own["batches"][one["source"]]): one
            for one in contents["batches"]
            if one["source"] in own["batches"]
        }
        self.calls = {
            (
                one["step"],
                one["source"],
                one["number"] - (own["calls"].get(one["source"], 0) if one["step"] == step else 0),
            ): one
            for one in contents["calls"]
        }

    def load(self, described: Described) -> torch.Tensor:
        tensor = torch.empty(described["shape"], dtype=getattr(torch, described["dtype"]), device="cpu")
        self._file.read_into(described["name"], tensor.data_ptr(), tensor.nbytes)
        return tensor


class Replayer(Follower):
    def __init__(self, settings: _core.RecordSettings, default_rank: int, end: Callable[[], NoReturn]) -> None:
        assert settings.replay is not None
        self._settings, self._default_rank, self._end = settings, default_rank, end
        self._step = settings.replay.bad.step
        self._is_restore_due = False
        self._calls = ModelCalls(self)
        self._is_of_spike = settings.replay.bad.is_spike
        self._holders = Holders()
        self._opened: list[KeptStep | None] = []
        self._current = self._step - settings.replay.twin
        self._ends = 0
        self._fetched: dict[str, int] = {}
        self._called: dict[str, int] = {}
        self._restored: set[str] = set()

    def install(self, undo: contextlib.ExitStack) -> None:
        self._calls.install(undo)

    def new_optimizer(self, optimizer: Optimizer) -> None:
        self._holders.add_optimizer(optimizer)

    def scale_loss(self, scaler: object, loss: object) -> None:
        self._holders.scaler = weakref.ref(scaler)

    def before_update(self, updater: object) -> None:
        if isinstance(updater, Optimizer):
            self._holders.add_optimizer(updater)

    def take_batch(self, loader: str, batch: Any, facts: BatchFacts) -> tuple[Any, BatchFacts]:
        self._begin_work()
        self._fetched[loader] = number = self._fetched.get(loader, 0) + 1
        kept = self._kept()
        if kept is None or (entry := kept.batches.get((loader, number))) is None:
            return batch, facts
        if not _trees.is_whole(entry["tree"]):
            _core.add_notice(
                "a part of the batch was too large or of a type that cannot be kept, and is another batch's"
            )
        batch = _core.unrecorded(_trees.rebuild, entry["tree"], batch, self._batch_leaf)
        _core.unrecorded(_random_state.restore, entry["random"])
        return batch, BatchFacts(*entry["facts"])

    def meet_model(self, model: Module) -> None:
        self._begin_work()
        is_new = self._holders.add_model(model)
        if self._is_restore_due:
            # The program may have changed them since the update, as it does an average of the weights.
            self._restored.clear()
        if (self._is_restore_due or (is_new and self._current == self._step)) and (kept := self._kept()) is not None:
            _core.unrecorded(self._restore, kept)
        self._is_restore_due = False

    def call_model(self, model: Module, arguments: Arguments) -> Arguments:
        kind = type(model).__name__
        self._called[kind] = number = self._called.get(kind, 0) + 1
        kept = self._kept()
        if kept is None or (entry := kept.calls.get((self._current, kind, number))) is None:
            return arguments
        revised: Arguments = _core.unrecorded(_trees.revise, entry["tree"], arguments, self._input_leaf)
        _core.unrecorded(_random_state.restore, entry["random"])
        return revised

    def before_backward(self) -> None:
        self._calls.note_training_thread()
        self._begin_work()

    def after_step(self) -> None:
        step = _core.current_step()
        self._ends = self._ends + 1 if step + 1 == self._current else 1
        self._current, self._called = step + 1, {}
        kept = self._kept()
        if step >= self._step:
            if kept is not None and self._ends == kept.steps[self._step]["ends"]:
                self._end()
        # The step before is a spike's measure, and a GAN's leaves its fakes behind. Any other runs on weights of its
        # own, since the program may give up on spoilt ones.
        elif kept is not None and self._current + (self._is_of_spike or kept.alternates) >= self._step:
            self._restored.clear()
            self._is_restore_due = True
            _core.unrecorded(self._restore, kept)
            if self._current in kept.steps:
                _core.unrecorded(_random_state.restore, kept.steps[self._current]["random"])

    def wind_up(self) -> None:
        kept = self._kept()
        if kept is None or not self._restored:
            return
        needed = {one["name"]: name for name, one in reversed(kept.tensors.items()) if not one["is_optional"]}
        if missing := [name for stored, name in needed.items() if stored not in self._restored]:
            _core.add_notice(f"{len(missing)} of the kept tensors, such as {min(missing)!a}, fit nothing in this run")

    def _kept(self) -> KeptStep | None:
        """Opened late, when the rank is known."""
        if not self._opened:
            file = _core.open_kept_step(self._settings, self._default_rank)
            if file is None:
                _core.add_notice("a rank had not kept that step, and ran on weights and data of its own")
            elif file.step != self._step:
                _core.add_notice("a rank learnt of that step too late, and had updated its weights once more")
            if file is not None and file.world_size != _keeping.world_size() > 1:
                _core.add_notice(f"the job had {file.world_size} ranks, and the replay has {_keeping.world_size()}")
            self._opened.append(None if file is None else KeptStep(file, self._step))
        return self._opened[0]

    def _begin_work(self) -> None:
        if self._current > self._step:
            self._end()

    def _restore(self, kept: KeptStep) -> None:
        for name, _, table, key in list(self._holders.slots()):
            if not isinstance(table[key], torch.Tensor):
                table[key] = kept.settings.get(name, table[key])
                continue
            for suffix, part in plain_parts(table[key]).items():
                described = kept.tensors.get(name + suffix)
                if described is None or described["name"] in self._restored or list(part.shape) != described["shape"]:
                    continue
                overwrite(part, kept.load(described))
                self._restored.add(described["name"])

    def _batch_leaf(self, described: Described, template: Any) -> Any:
        kept = self._kept()
        assert kept is not None
        if not described["is_intact"]:
            _core.add_notice("the program had written to its batch before that could be kept")
        tensor = kept.load(described)
        if described["is_array"]:
            return tensor.numpy()
        if not isinstance(template, torch.Tensor):
            return tensor
        tensor = tensor.to(template.device).requires_grad_(template.requires_grad and tensor.is_floating_point())
        if type(template) is not torch.Tensor:
            tensor = tensor.as_subclass(type(template))
            vars(tensor).update(vars(template))
        return tensor

    def _input_leaf(self, described: Described, live: torch.Tensor) -> torch.Tensor:
        kept = self._kept()
        assert kept is not None
        if not described["is_intact"] or live.grad_fn is not None:
            return live
        tensor = kept.load(described).to(live.device)
        if is_alike(live, tensor):
            return live
        if kept.batches and self._current == self._step:
            _core.add_notice(
                "a model's input did not follow from the kept batch as it had in the job, and was replaced"
            )
        # In place, since the program may use it again as the target.
        if (live.shape, live.dtype) == (tensor.shape, tensor.dtype) and live.is_contiguous():
            overwrite(live, tensor)
            return live
        return tensor.requires_grad_(live.requires_grad and tensor.is_floating_point())


def overwrite(tensor: torch.Tensor, values: torch.Tensor) -> None:
    """Without autograd's knowledge, whose graph of the step before may still be in use."""
    target = tensor.data
    # An axis that was expanded has one element in memory.
    for axis in (axis for axis, stride in enumerate(tensor.stride()) if stride == 0 and tensor.size(axis) > 1):
        target, values = target.narrow(axis, 0, 1), values.narrow(axis, 0, 1)
    with torch.inference_mode():
        target.copy_(values)
    _core.forget_values([tensor._cdata])
