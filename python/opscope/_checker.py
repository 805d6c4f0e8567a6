"""The checker, which looks at each op's results as they are made, and the count of ops by dtype."""

import array
import contextlib
import enum
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, overload

from opscope import _core
from opscope._arguments import PathLike, Steps, steps_text
from opscope._results import NumericsError, raise_checker_error

if TYPE_CHECKING:
    import torch

    from opscope._live import KeepRecording

P = ParamSpec("P")
R = TypeVar("R")


class DebugMode(enum.IntEnum):
    CHECK_NAN_INF_AND_ABORT = 0
    CHECK_NAN_INF = 1
    CHECK_ALL_FOR_OVERFLOW = 2
    CHECK_ALL = 3


@dataclass
class TensorCheckerConfig:
    """`debug_step=(a, b)` checks from step a up to, but not including, b. Steps count while the config is enabled."""

    enable: bool = True
    debug_mode: DebugMode = DebugMode.CHECK_NAN_INF_AND_ABORT
    output_dir: PathLike | None = None
    checked_op_list: Sequence[str] | None = None
    skipped_op_list: Sequence[str] | None = None
    debug_step: Sequence[int] | None = None
    stack_height_limit: int = 1
    _steps_seen: int = field(default=0, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        self.debug_mode = DebugMode(self.debug_mode)
        for name in ("checked_op_list", "skipped_op_list"):
            names = getattr(self, name)
            if names is not None and not (isinstance(names, list | tuple) and all(isinstance(op, str) for op in names)):
                raise ValueError(f"{name} must be a list or tuple of op names, not {names!r}")
        match self.debug_step:
            case None:
                pass
            case [int(first), int(end)] if 0 <= first < end:
                pass
            case other:
                raise ValueError(f"debug_step must be [first, end] with 0 <= first < end, not {other!r}")
        if not isinstance(self.stack_height_limit, int) or self.stack_height_limit < 0:
            raise ValueError(f"stack_height_limit must be a number of frames, not {self.stack_height_limit!r}")


_enabled: "tuple[TensorCheckerConfig, KeepRecording] | None" = None


def keep_recording() -> "KeepRecording":
    import torch  # noqa: F401

    from opscope import _live

    return _live.KeepRecording()


def enable_tensor_checker(checker_config: TensorCheckerConfig) -> None:
    """Check the floating-point results of all ops until `disable_tensor_checker`. It replaces any other config."""
    global _enabled
    config = checker_config
    if not config.enable:
        disable_tensor_checker()
        return
    with contextlib.ExitStack() as undo:
        kept = undo.enter_context(keep_recording())
        disable_tensor_checker()
        only, skip = (
            ["*" if name == "all" else name for name in names or ()]
            for names in (config.checked_op_list, config.skipped_op_list)
        )
        steps = ":".join(map(str, config.debug_step)) if config.debug_step else ":"
        _core.enable_checker(
            config.debug_mode, config.output_dir, only, skip, steps, config._steps_seen, config.stack_height_limit
        )
        _enabled = config, kept
        undo.pop_all()


def disable_tensor_checker() -> None:
    global _enabled
    if _enabled is not None:
        (config, kept), _enabled = _enabled, None
        config._steps_seen = _core.disable_checker()
        kept.release()
        raise_checker_error()


@contextlib.contextmanager
def tensor_checker(checker_config: TensorCheckerConfig) -> Iterator[None]:
    """Enable the checker for a block, and then go back to the config that was enabled before."""
    before = _enabled[0] if _enabled else None
    with keep_recording():
        enable_tensor_checker(checker_config)
        try:
            yield
        finally:
            try:
                disable_tensor_checker()
            finally:
                if before is not None:
                    enable_tensor_checker(before)


def check_numerics(
    tensor: "torch.Tensor",
    op_type: str = "check_numerics",
    var_name: str = "tensor",
    debug_mode: DebugMode = DebugMode.CHECK_NAN_INF_AND_ABORT,
) -> "tuple[torch.Tensor, torch.Tensor]":
    """Check one tensor. Return its counts of NaN, Inf and zero as int64, and its max, min and mean as float32."""
    import torch

    from opscope import _adapter, _subclasses

    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"check_numerics takes a tensor, not {type(tensor).__name__}")
    plain = tensor if tensor.is_meta else tensor.detach().to_dense().cpu().resolve_conj().resolve_neg()
    arguments = _subclasses.handles([plain])[0], op_type, var_name, DebugMode(debug_mode)
    counts, values, error = _core.check_numerics(_adapter.library(), *arguments)
    if error is not None:
        raise NumericsError(error)
    # This runs no op, in whose result an enabled checker would find the NaN again.
    return (
        torch.frombuffer(array.array("q", counts), dtype=torch.int64),
        torch.frombuffer(array.array("f", values), dtype=torch.float32),
    )


@overload
def check_layer_numerics(forward: Callable[P, R], /) -> Callable[P, R]: ...
@overload
def check_layer_numerics(*, debug_mode: DebugMode) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
def check_layer_numerics(forward: Any = None, /, *, debug_mode: DebugMode = DebugMode.CHECK_NAN_INF_AND_ABORT) -> Any:
    """Decorate a `forward`, or any function, to check its ops and later the backward of those."""
    mode = DebugMode(debug_mode)
    if forward is None:
        return functools.partial(check_layer_numerics, debug_mode=mode)

    @functools.wraps(forward)
    def checked(*args: Any, **kwargs: Any) -> Any:
        import torch  # noqa: F401

        from opscope import _live

        with _live.block(lambda block, _: _live.block_rule(block, debug_mode=mode)):
            before = _core.check_thread(mode)
            try:
                return forward(*args, **kwargs)
            finally:
                _core.check_thread(before)
                raise_checker_error()

    return checked


@dataclass
class OperatorStats:
    """`calls` maps each op to its calls in "float16", "bfloat16", "float32" and "other". Printing it gives a table."""

    calls: dict[str, dict[str, int]] = field(default_factory=dict)
    _table: str = ""

    def _fill(self, calls: dict[str, list[int]], table: str) -> None:
        columns = ("float16", "bfloat16", "float32", "other")
        self.calls = {op: dict(zip(columns, counts, strict=True)) for op, counts in calls.items()}
        self._table = table

    def __repr__(self) -> str:
        return self._table.rstrip("\n")


@contextlib.contextmanager
def collect_operator_stats() -> Iterator[OperatorStats]:
    """Count the block's ops by dtype, and print the table at its end. The result is filled in then."""
    stats = OperatorStats()
    with keep_recording():
        counter = _core.start_counting()
        try:
            yield stats
        finally:
            stats._fill(*_core.stop_counting(counter))
    print(stats)


def operator_stats(directory: PathLike, *, steps: Steps = None) -> OperatorStats:
    """Count a recording's ops by dtype."""
    stats = OperatorStats()
    stats._fill(*_core.count_ops(directory, steps_text(steps)))
    return stats


_collections: list[tuple[contextlib.ExitStack, OperatorStats]] = []


def enable_operator_stats_collection() -> None:
    stack = contextlib.ExitStack()
    _collections.append((stack, stack.enter_context(collect_operator_stats())))


def disable_operator_stats_collection() -> OperatorStats:
    """End the latest `enable_operator_stats_collection`, and print its table."""
    if not _collections:
        raise _core.Error("no operator statistics are being collected; call enable_operator_stats_collection() first")
    stack, stats = _collections.pop()
    stack.close()
    return stats
