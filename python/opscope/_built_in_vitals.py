"""The built-in vitals that only Python can see: versions, settings and optimizers."""

import contextlib
import functools
import importlib
import platform
import random
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.optim import Optimizer

from opscope import _core
from opscope._guards import encodable, hook
from opscope._wrapping import AnyFunction, replace, watch_calls, wrap

# Their versions are noted if the program has imported them.
LIBRARIES = ("accelerate", "deepspeed", "lightning", "numpy", "timm", "torchvision", "transformers", "triton")

MOST_OPTIMIZERS = 4


def tf32_of(new_switch: Any, old_switch: Any) -> object:
    """Torch refuses to read the old switch once the new one has been used."""
    precision = getattr(new_switch, "fp32_precision", None)
    return old_switch.allow_tf32 if precision is None else precision == "tf32"


SETTINGS: dict[str, Callable[[], object]] = {
    "seed": torch.initial_seed,
    "deterministic_algorithms": torch.are_deterministic_algorithms_enabled,
    "cudnn_deterministic": lambda: torch.backends.cudnn.deterministic,
    "cudnn_benchmark": lambda: torch.backends.cudnn.benchmark,
    "tf32_matmul": lambda: tf32_of(torch.backends.cuda.matmul, torch.backends.cuda.matmul),
    "tf32_cudnn": lambda: tf32_of(getattr(torch.backends.cudnn, "conv", None), torch.backends.cudnn),
    "default_dtype": torch.get_default_dtype,
    "threads": torch.get_num_threads,
}


def publish(key: str, value: object) -> None:
    _core.set_built_in_vital(key, encodable(str(value)))


@hook
def note_seed(key: str, seed: object) -> None:
    if isinstance(seed, int):
        publish(key, seed)


class BuiltInVitals:
    def __init__(self) -> None:
        self._autocasts: set[str] = set()
        self._optimizers = 0

    def install(self, undo: contextlib.ExitStack) -> None:
        wrap(undo, torch.autocast, "__enter__", self._around_autocast)
        # Unlike torch, these two cannot be asked for their seed.
        watch_calls(undo, random, "seed", functools.partial(note_seed, "Settings.python_seed"))
        if "numpy" in sys.modules:
            numpy_random = importlib.import_module("numpy.random")
            # The function itself stays there, for pickle to find.
            if hasattr(numpy_random.seed, "__globals__"):
                replace(undo, numpy_random.seed, "__module__", "numpy.random.mtrand")
            watch_calls(undo, numpy_random, "seed", functools.partial(note_seed, "Settings.numpy_seed"))

    @hook
    def start(self) -> None:
        publish("Version.python", platform.python_version())
        publish("Version.torch", torch.__version__)
        for name in ("cuda", "hip"):
            if version := getattr(torch.version, name, None):
                publish(f"Version.{name}", version)
        publish("Dataloader.enabled", False)
        publish("Settings.autocast", "off")
        self.refresh()

    def refresh(self) -> None:
        for name, read in SETTINGS.items():
            publish(f"Settings.{name}", read())
        for name in LIBRARIES:
            if version := vars(sys.modules[name]).get("__version__") if sys.modules.get(name) else None:
                publish(f"Version.{name}", version)
        # Spelled as PyTorch's own vital was, for the scripts that look for it.
        publish("CUDA.used", "true" if torch.cuda.is_initialized() else "False")
        if torch.cuda.is_initialized():
            # After a failed kernel, every call to CUDA raises.
            with contextlib.suppress(RuntimeError):
                publish("CUDA.device", torch.cuda.get_device_name())
                publish("CUDA.peak_allocated_bytes", torch.cuda.max_memory_allocated())
                publish("CUDA.peak_reserved_bytes", torch.cuda.max_memory_reserved())

    def add_optimizer(self, optimizer: Optimizer) -> None:
        """Note its settings as they are at its first step."""
        self._optimizers += 1
        if self._optimizers > MOST_OPTIMIZERS:
            return
        prefix = "Optimizer." if self._optimizers == 1 else f"Optimizer.{self._optimizers}."
        publish(prefix + "type", type(optimizer).__name__)
        for name, value in getattr(optimizer, "defaults", {}).items():
            # Most switches are off, and a tensor could not be read without an op.
            parts = value if isinstance(value, tuple) else (value,)
            if value is not False and all(isinstance(part, int | float | str) for part in parts):
                publish(f"{prefix}{name}", value)

    def _around_autocast(self, enter: AnyFunction) -> AnyFunction:
        def wrapper(autocast: Any) -> Any:
            self._note_autocast(autocast)
            return enter(autocast)

        return wrapper

    @hook
    def _note_autocast(self, autocast: Any) -> None:
        if autocast._enabled and (mode := f"{autocast.device} {autocast.fast_dtype}") not in self._autocasts:
            self._autocasts.add(mode)
            publish("Settings.autocast", ", ".join(sorted(self._autocasts)))
