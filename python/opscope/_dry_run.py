"""Runs a program on fake tensors, which have shapes and lifetimes but no memory.

Indices, masks and single numbers that depend on no fake tensor stay real, because they steer the program: a sampler's
order, an attention mask, Adam's step count.
"""

import contextlib
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch._subclasses import fake_tensor
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.optim import optimizer
from torch.utils import _foreach_utils
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from opscope import _dry_saving
from opscope._core import Error, is_recording
from opscope._wrapping import AnyFunction, wrap

aten = torch.ops.aten

MOST_REAL_BYTES = 64 << 20
NEEDS_VALUES = (fake_tensor.DataDependentOutputException, fake_tensor.DynamicOutputShapeException)


def tensors_in(*nested: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(nested) if isinstance(leaf, torch.Tensor)]


def has_fractions(tensor: torch.Tensor) -> bool:
    return tensor.dtype.is_floating_point or tensor.dtype.is_complex


def may_be_real(tensor: torch.Tensor) -> bool:
    return tensor.numel() <= (1 if has_fractions(tensor) else MOST_REAL_BYTES // tensor.element_size())


def stand_in(tensor: torch.Tensor) -> torch.Tensor:
    """A loss of 1 is finite and unremarkable, and 0 is a valid index."""
    return torch.full(tensor.shape, int(has_fractions(tensor)), dtype=tensor.dtype, device=tensor.device)


def written_by(op: Any, args: Any, kwargs: Any) -> list[torch.Tensor]:
    given = dict(zip((argument.name for argument in op._schema.arguments), args, strict=False)) | kwargs
    return tensors_in([given.get(argument.name) for argument in op._schema.arguments if argument.is_write])


class SharedFakeMode(FakeTensorMode):
    def __deepcopy__(self, memo: object) -> "SharedFakeMode":
        """The copy of a layer is fake in the same way."""
        return self


class DryRun(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._fake = SharedFakeMode(allow_non_fake_inputs=True, allow_fallback_kernels=False)
        self._own_storages: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # Nothing else would end it after a few steps.
        if not is_recording():
            raise Error("the dry run cannot go on, since its recording has stopped")
        if op is torch.ops.prim.device.default:
            return args[0].fake_device if isinstance(args[0], FakeTensor) else args[0].device
        fakes = [tensor for tensor in tensors_in(args, kwargs) if isinstance(tensor, FakeTensor)]
        if op.namespace == "profiler" or (not fakes and op.is_view and op is not aten.lift_fresh.default):
            return op(*args, **kwargs)
        if fakes:
            return self._run_on_fakes(op, args, kwargs, fakes)
        # The program's real weights are never written.
        if any(tensor.untyped_storage() not in self._own_storages for tensor in written_by(op, args, kwargs)):
            return self._pretend(op, args, kwargs)
        if op is not aten.lift_fresh.default and not op._schema.is_mutable:
            with contextlib.suppress(*NEEDS_VALUES, fake_tensor.UnsupportedOperatorException):
                result = self._pretend(op, args, kwargs)
                if not all(map(may_be_real, tensors_in(result))):
                    return result
        result = op(*args, **kwargs)
        self._own_storages.update(tensor.untyped_storage() for tensor in tensors_in(result))
        return result

    def around_swap(self, swap: AnyFunction) -> AnyFunction:
        """`Module.to` swaps fake parameters, which torch refuses while its own table refers to them."""

        def wrapper(*tensors: torch.Tensor) -> None:
            self._fake.fake_tensor_converter.tensor_memo.clear()
            swap(*tensors)

        return wrapper

    def _as_fake(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor if isinstance(tensor, FakeTensor) else self._fake.from_tensor(tensor, static_shapes=True)

    def _pretend(self, op: Any, args: Any, kwargs: Any) -> Any:
        # Given only real tensors and numbers, torch would run the op for real.
        if op._schema.is_mutable:
            args, kwargs = tree_map_only(torch.Tensor, self._as_fake, (args, kwargs))
        with self._fake:
            return op(*args, **kwargs)

    def _run_on_fakes(self, op: Any, args: Any, kwargs: Any, fakes: list[FakeTensor]) -> Any:
        # Checks such as isfinite(x).all() and isnan(x).any() find all well.
        if op in (aten.all.default, aten.any.default):
            return torch.tensor(op is aten.all.default)
        if op in (aten.equal.default, aten.allclose.default):
            return args[0] is args[1]
        is_about_numbers = all(tensor.numel() <= 1 for tensor in fakes) and not op._schema.is_mutable
        try:
            result = self._pretend(op, args, kwargs)
        except NEEDS_VALUES:
            if not is_about_numbers:
                raise Error(f"a dry run cannot size {op}: its result depends on values that it does not have") from None
        except fake_tensor.UnsupportedOperatorException:
            raise Error(f"a dry run cannot size {op}: it has no fake kernel; see torch.library.register_fake") from None
        else:
            if op is aten.topk.default:
                return result[0], spread_evenly(result[1], args[0].size(args[2] if len(args) > 2 else -1))
            is_test = isinstance(result, torch.Tensor) and result.dtype == torch.bool and result.numel() == 1
            if op.is_view or not (is_about_numbers and is_test):
                return result
        args, kwargs = tree_map_only(FakeTensor, stand_in, (args, kwargs))
        return op(*args, **kwargs)


def spread_evenly(indices: torch.Tensor, choices: int) -> torch.Tensor:
    """Send tokens to a mixture's experts in turn."""
    if not may_be_real(indices) or choices == 0:
        return indices
    return torch.arange(indices.numel(), device=indices.device).remainder_(choices).view(indices.shape)


def on_stand_in(method: AnyFunction) -> AnyFunction:
    def wrapper(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        with _disable_current_modes():
            return getattr(stand_in(tensor), method.__name__)(*args, **kwargs)

    return wrapper


def refuse_cuda(_: AnyFunction) -> Callable[[], None]:
    def wrapper() -> None:
        raise Error("a dry run can use CUDA only on a machine that has it; have the program choose the CPU here")

    return wrapper


def install(undo: contextlib.ExitStack) -> None:
    """Make this thread's new tensors fake, until `undo` is closed."""
    for name in ("__format__", "numpy", "tolist"):
        wrap(undo, FakeTensor, name, on_stand_in)
    _dry_saving.install(undo)
    if not torch.cuda.is_available():
        wrap(undo, torch.cuda, "_lazy_init", refuse_cuda)
    # On a GPU, real tensors are updated all at once, which takes more memory than one by one.
    for types in (optimizer._foreach_supported_types, _foreach_utils._foreach_supported_types):
        types.append(FakeTensor)
        undo.callback(types.remove, FakeTensor)
    mode = DryRun()
    wrap(undo, torch.utils, "swap_tensors", mode.around_swap)
    undo.enter_context(mode)
