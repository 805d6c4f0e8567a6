"""Watches a job without observing its ops, and keeps its bad step before the update. docs/watch.md has the rules."""

import contextlib
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import Module
from torch.optim import Optimizer

from opscope import _core, _keeping
from opscope._core import Sequel
from opscope._follower import Arguments, BatchFacts, Follower
from opscope._held import HeldBuffers
from opscope._holders import Holders
from opscope._labels import parameters_of
from opscope._model_calls import ModelCalls, is_capturing, is_in_backward
from opscope._step_notes import StepNotes
from opscope._subclasses import handles, inner_tensors
from opscope._training import main_grad_of
from opscope._weak import WeakOptimizers

# The gradients of an optimizer that has not stepped for longer are left over.
MOST_IDLE_STEPS = 16


def is_bad_loss(tensor: torch.Tensor) -> bool:
    return type(tensor) is torch.Tensor and tensor.grad_fn is not None and tensor.numel() == 1 and not tensor.isfinite()


class Watcher(Follower):
    needs_closures = True
    sees_ops = False

    def __init__(self, invocation: str, on_damage: Callable[[], None]) -> None:
        self._invocation = invocation
        self._on_damage = on_damage
        self._calls = ModelCalls(self)
        self._holders = Holders()
        self._buffers = HeldBuffers()
        self._notes: StepNotes | None = StepNotes()  # None once nothing more will be kept
        self._active: dict[int, tuple[weakref.ref[Optimizer], int]] = {}  # with the step of its last update
        self._stepped = WeakOptimizers()
        self._rated: set[int] = set()  # in this step; one that calls its base class's step is met twice
        self._updates_in_backward = False

    def install(self, undo: contextlib.ExitStack) -> None:
        self._calls.install(undo)

    def new_optimizer(self, optimizer: Optimizer) -> None:
        self._holders.add_optimizer(optimizer)
        self._active[id(optimizer)] = weakref.ref(optimizer), _core.current_step()

    def take_batch(self, loader: str, batch: Any, facts: BatchFacts) -> tuple[Any, BatchFacts]:
        if self._notes is not None and not is_capturing():
            self._notes.add_batch(loader, batch, facts)
        return batch, facts

    def end_epoch(self, loader: str) -> None:
        if self._notes is not None:
            self._notes.end_epoch(loader)

    def meet_model(self, model: Module) -> None:
        if self._notes is not None and self._holders.add_model(model):
            self._buffers.choose(self._holders)

    def call_model(self, model: Module, arguments: Arguments) -> Arguments:
        if self._notes is not None:
            self._notes.add_call(type(model).__name__, arguments)
        return arguments

    def before_backward(self) -> None:
        self._calls.note_training_thread()
        if self._notes is not None:
            self._notes.add_pass()

    def after_backward(self, may_update_by_hand: bool) -> None:
        # Here, since clipping would hide a spike.
        _core.note_gradients(self._gradients())
        if self._updates_in_backward or may_update_by_hand:
            self._judge(Sequel.UPDATE)

    def scale_loss(self, scaler: object, loss: object) -> None:
        self._holders.scaler = weakref.ref(scaler)
        for handle in handles([loss]):
            _core.note_unscaled_loss(handle)

    def before_update(self, updater: object) -> None:
        if isinstance(updater, Optimizer):
            if self._stepped.add(updater):
                _core.begin_training()
            self.new_optimizer(updater)
            self._note_learning_rates(updater)
        if is_in_backward():
            self._updates_in_backward = True
            return
        if self._notes is not None and self._notes.current.marks and self._notes.current.updater is None:
            self._notes.current.updater = id(updater)
        self._judge(Sequel.SCALED_UPDATE if isinstance(updater, torch.amp.GradScaler) else Sequel.UPDATE)

    def after_step(self) -> None:
        self._rated.clear()
        if self._notes is None or is_capturing():
            return
        step = _core.current_step() + 1
        self._notes.begin_step(step)
        if step.bit_count() == 1:
            self._buffers.choose(self._holders)
        self._buffers.renew()

    def wind_up(self) -> None:
        """Many programs check the loss or the gradients themselves, and end before the update."""
        # After a failed kernel, every call to CUDA raises.
        with contextlib.suppress(RuntimeError):
            if self._notes is not None and self._notes.has_unused_call:
                self._notes.has_unused_call = False
                loss = next(filter(is_bad_loss, _core.instances_of(torch.Tensor)), None)
                if loss is not None and self._notes.has_ended_epoch:
                    _core.add_notice("the last loss was not finite, and the program did not train on it")
                elif loss is not None:
                    self._notes.add_pass()
                    _core.note_unused_loss(loss._cdata)
        self._judge(Sequel.UPDATE if self._holders.scaler is None else Sequel.SCALED_UPDATE, is_ending=True)

    def _note_learning_rates(self, optimizer: Optimizer) -> None:
        if id(optimizer) not in self._rated and not is_capturing():
            self._rated.add(id(optimizer))
            rates = [group.get("lr") for group in getattr(optimizer, "param_groups", ())]
            _core.note_learning_rates([float(rate) if isinstance(rate, float | int) else None for rate in rates])

    def _leaves(self) -> list[torch.Tensor]:
        step = _core.current_step()
        leaves: list[torch.Tensor] = []
        for key, (reference, last_step) in list(self._active.items()):
            if (optimizer := reference()) is None or last_step + MOST_IDLE_STEPS < step:
                del self._active[key]
            else:
                leaves += parameters_of(optimizer)
        if self._active:
            return leaves
        tensors = (slot.table[slot.key] for slot in self._holders.slots() if slot.kind == "parameter")
        return [tensor for tensor in tensors if tensor.is_leaf]

    def _gradients(self) -> list[tuple[int, int]]:
        found = []
        for leaf in self._leaves():
            if type(gradient := leaf.grad) is torch.Tensor:
                found.append((id(leaf), gradient._cdata))
            elif (gradient := main_grad_of(leaf) if gradient is None else gradient) is not None:
                parts = inner_tensors(gradient).values()
                found += [(id(leaf) + place, part._cdata) for place, part in enumerate(parts)]
        return found

    def _judge(self, sequel: Sequel, is_ending: bool = False) -> None:
        if (alarm := _core.judge_step(sequel, self._gradients)) is None:
            return
        bad = alarm.bad
        if bad.is_kept:
            try:
                self._keep(alarm)
            except Exception as error:
                bad.is_kept = False
                message = (
                    f"step {bad.step} could not be kept: {error if isinstance(error, _core.Error) else ascii(error)}"
                )
                _core.warn(message)
                _core.add_notice(message)
        _core.note_bad_step(bad)
        if _core.watch_is_over():
            self._notes, self._buffers = None, HeldBuffers()
        if bad.is_damage and not is_ending:
            self._on_damage()

    def _keep(self, alarm: _core.Alarm) -> None:
        if self._updates_in_backward:
            raise _core.Error("its optimizer runs within the backward pass, and has changed the weights already")
        if self._notes is None or self._notes.current.step != alarm.bad.step:
            raise _core.Error("its beginning was not seen")
        _keeping.keep(alarm.bad, self._invocation, self._notes.describe(alarm.bad_pass), self._holders, self._buffers)
