"""The state of the global random generators of torch, Python and NumPy. Reading it waits for no device."""

import random
import sys
from typing import Any

import torch

RandomState = dict[str, Any]


def generators() -> dict[str, Any]:
    return {"cpu": torch} | {name: one for name in ("cuda", "xpu") if (one := getattr(torch, name)).is_initialized()}


def capture() -> RandomState:
    state: RandomState = {name: owner.get_rng_state() for name, owner in generators().items()}
    state["python"] = random.getstate()
    if (numpy_random := sys.modules.get("numpy.random")) is not None:
        state["numpy"] = numpy_random.get_state(legacy=False)
    return state


def restore(state: RandomState) -> None:
    """From what JSON has made of it."""
    for name, owner in generators().items():
        if name in state:
            owner.set_rng_state(torch.tensor(state[name], dtype=torch.uint8, device="cpu"))
    version, words, gauss = state["python"]
    random.setstate((version, tuple(words), gauss))
    if "numpy" in state and (numpy_random := sys.modules.get("numpy.random")) is not None:
        numpy_random.set_state(state["numpy"])
