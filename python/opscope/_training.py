"""Follows the training loop: where steps end, which tensors are trained, and when to look for damage."""

import itertools
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch.optim import Optimizer

from opscope import _core
from opscope._batches import Batches
from opscope._built_in_vitals import BuiltInVitals
from opscope._core import LoopEvent, Outcome, StepSignal
from opscope._follower import Follower
from opscope._guards import exception_text, hook
from opscope._labels import Labels, parameters_of
from opscope._optimizers import Optimizers
from opscope._results import Diagnosis
from opscope._subclasses import handles
from opscope._weak import WeakOptimizers

Stopper = Callable[[Diagnosis], NoReturn]


def only_tensors(candidates: Sequence[Any] | None) -> list[torch.Tensor]:
    return [candidate for candidate in candidates or () if isinstance(candidate, torch.Tensor)]


def main_grad_of(tensor: torch.Tensor) -> torch.Tensor | None:
    """Megatron-LM and Transformer Engine keep a parameter's gradient there, and leave `grad` empty."""
    found = vars(tensor).get("main_grad")
    return found if isinstance(found, torch.Tensor) else None


def losses_among(roots: Sequence[Any], seeds: Sequence[Any] | None) -> list[torch.Tensor]:
    """A pipeline frees a stage's output before backward, by giving it other memory that holds nothing."""
    pairs = itertools.zip_longest(roots, seeds or ())
    return only_tensors([root for root, seed in pairs if not is_freed(root, seed)])


def is_freed(root: object, seed: object) -> bool:
    return isinstance(root, torch.Tensor) and isinstance(seed, torch.Tensor) and root.numel() == 1 != seed.numel()


class Training:
    def __init__(
        self, labels: Labels, vitals: BuiltInVitals, stop: Stopper | None, follower: Follower, batches: Batches
    ) -> None:
        self.follower = follower
        self.batches = batches
        self.labels = labels
        self._vitals = vitals
        self._optimizers = Optimizers()
        self.after_step: Callable[[], None] = lambda: None
        self._stop = stop
        self._backward_ends_steps: bool | None = None
        self._has_no_optimizer = False
        self._has_accumulated = False
        self._older_optimizers = WeakOptimizers(_core.instances_of(Optimizer))
        self._inspected_optimizers = WeakOptimizers()
        self._has_new_optimizer = False
        self.passes = 0
        self.in_thread = threading.local()
        self._steps = 0
        self._with_main_grad: list[weakref.ref[torch.Tensor]] = []
        self._main_grads: list[torch.Tensor] = []  # held while the recorder knows them by address

    @hook
    def before_backward(self, outputs: Sequence[Any], seeds: Sequence[Any] | None, accumulates: bool) -> None:
        roots = only_tensors(outputs)
        if torch._C._current_graph_task_id() == -1:
            self.follower.before_backward()
        _core.begin_backward(handles(losses_among(outputs, seeds)), handles(seeds or ()))
        if accumulates:
            _core.note_loop_event(LoopEvent.BACKWARD)
        self._has_accumulated |= accumulates
        self.passes += 1
        _core.watch_module_class(torch.nn.Module)
        self.in_thread.has_trained = True
        # Names seldom change, so they are looked up ever more rarely.
        is_due = self.passes.bit_count() == 1
        if is_due or _core.nan_flag_is_raised():
            _, leaves = _core.walk_graph([root._cdata for root in roots])
            if self._backward_ends_steps is None:
                self._backward_ends_steps = self._has_no_optimizer = not self._has_optimizer(leaves)
            if is_due:
                self.labels.refresh(leaves if accumulates else ())
                self._with_main_grad = [
                    weakref.ref(one) for one in self.labels.parameters() if main_grad_of(one) is not None
                ]
            else:
                self.labels.refresh_in_use(leaves if accumulates else ())
            self._vitals.refresh()
            self._look_for_damage()
        self._note_main_grads()

    @hook
    def note_backward_failure(self, error: Exception) -> None:
        _core.fail_backward(exception_text(error))

    @hook
    def after_backward(self, accumulates: bool, builds_graph: bool) -> None:
        # autograd.grad serves a later backward pass, unless the program trains with it alone.
        is_last = accumulates or not (builds_graph or self._has_accumulated)
        is_outermost = torch._C._current_graph_task_id() == -1
        if is_last and is_outermost:
            self.follower.after_backward(self._has_no_optimizer)
        _core.end_backward(bool(self._backward_ends_steps) and is_last)
        if is_outermost:
            self._main_grads.clear()
        if self._backward_ends_steps and is_last:
            self._end_step()

    @hook
    def note_loss_scale(self, scaler: object, loss: object) -> None:
        if (scale := getattr(scaler, "_scale", None)) is not None:
            _core.mark_loss_scale(handles([scale])[0])
            self.follower.scale_loss(scaler, loss)

    @hook
    def before_update(self, updater: object, has_closure: bool = False) -> None:
        self._backward_ends_steps = False
        self._has_no_optimizer &= not isinstance(updater, Optimizer)
        if not has_closure:
            self.follower.before_update(updater)
        _core.begin_update(id(updater), has_closure)
        # Known from here on, since its first step is a likely place to run out of memory.
        if isinstance(updater, Optimizer) and self.labels.add_optimizer(updater):
            self._has_new_optimizer = True
            self._vitals.add_optimizer(updater)
        if isinstance(updater, Optimizer) and _core.step_is_recorded():
            self._optimizers.note_update(updater)
            if self._inspected_optimizers.add(updater):
                self.labels.refresh_in_use()
                self._optimizers.note_initial_parameters(updater)
            self._optimizers.enter_step(updater)

    @hook
    def after_closure(self, optimizer: Optimizer) -> None:
        self.follower.before_update(optimizer)

    @hook
    def before_clearing(self, optimizer: Optimizer) -> None:
        _core.note_clearing_gradients(True)
        if _core.step_is_recorded():
            self._optimizers.note_clearing(optimizer)

    @hook
    def note_scaler_decision(self, scaler: object, optimizer: object) -> None:
        self._optimizers.note_scaler_decision(scaler, optimizer)

    @hook
    def after_update(self, updater: object, signal: StepSignal | None) -> None:
        if isinstance(updater, Optimizer) and _core.step_is_recorded():
            self._optimizers.leave_step(updater)
            self._optimizers.note_updated_parameters(updater)
        _core.end_update(id(updater), signal)
        if signal is None:
            return
        self._steps += 1
        is_due = self._steps.bit_count() == 1
        if is_due or self._has_new_optimizer or _core.nan_flag_is_raised():
            self._has_new_optimizer = False
            (self.labels.refresh if is_due else self.labels.refresh_in_use)()
            self._look_for_damage()
        self.labels.end_step()
        self._end_step()

    @hook
    def check(self) -> None:
        """The recorder asks for this when a model has returned a NaN outside training."""
        self._look_for_damage()

    @hook
    def before_exit(self) -> None:
        self.follower.wind_up()

    @hook
    def wind_up(self) -> None:
        self.follower.wind_up()
        self.labels.refresh()
        self._vitals.refresh()

    def _end_step(self) -> None:
        if _core.step_has_ended():
            self.follower.after_step()
            self.batches.catch_up()
        self.after_step()

    def _note_main_grads(self) -> None:
        for reference in self._with_main_grad:
            if (leaf := reference()) is not None and (gradient := main_grad_of(leaf)) is not None:
                self._main_grads.append(gradient)
                _core.note_main_gradient(leaf._cdata, gradient._cdata)

    def _has_optimizer(self, leaves: Sequence[int]) -> bool:
        """One for other tensors that is older than the recording is left over, as in a notebook."""
        trained = set(leaves)
        return any(
            optimizer not in self._older_optimizers
            or not trained.isdisjoint(one._cdata for one in parameters_of(optimizer))
            for optimizer in _core.instances_of(Optimizer)
        )

    def _look_for_damage(self) -> None:
        if self._stop is None:
            _core.lower_nan_flag()
        elif (found := _core.check_for_damage()) is not None:
            _core.stop(Outcome.STOPPED_ON_DAMAGE, "")
            self._stop(Diagnosis(found))
