"""What watching and replaying are told of the training loop. Each call comes from within a hook."""

import contextlib
from typing import Any, NamedTuple

from torch.nn import Module
from torch.optim import Optimizer

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class BatchFacts(NamedTuple):
    dataset: str
    samples: list[int]  # empty if they are not known
    size: int  # 0 if it is not known
    keeps_order: bool


class Follower:
    """Does nothing, as in an ordinary recording."""

    needs_closures = False
    sees_ops = True

    def install(self, undo: contextlib.ExitStack) -> None:
        pass

    def new_optimizer(self, optimizer: Optimizer) -> None:
        pass

    def take_batch(self, loader: str, batch: Any, facts: BatchFacts) -> tuple[Any, BatchFacts]:
        """Return what the program is to get. Loaders that are built alike have one name."""
        return batch, facts

    def end_epoch(self, loader: str) -> None:
        pass

    def meet_model(self, model: Module) -> None:
        """For any outermost call in a forward pass, such as that of a teacher."""

    def call_model(self, model: Module, arguments: Arguments) -> Arguments:
        """After that, if gradients are on."""
        return arguments

    def before_backward(self) -> None:
        pass

    def after_backward(self, may_update_by_hand: bool) -> None:
        pass

    def scale_loss(self, scaler: object, loss: object) -> None:
        pass

    def before_update(self, updater: object) -> None:
        """Once its gradients are complete, which for an optimizer with a closure is after that."""

    def after_step(self) -> None:
        """Again for each further optimizer that ends the same step."""

    def wind_up(self) -> None:
        """The program may be about to end."""
