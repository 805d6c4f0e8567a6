"""The state of the global random generators of torch, Python and NumPy. Reading it waits for no device."""

import pickle
import random
import sys
from typing import Any

import torch

RandomState = dict[str, Any]

# Python's and NumPy's are slow to read, and most training loops never draw from them.
FIRST_READS = 8
READS_WHILE_IDLE = 64


def torch_generators() -> dict[str, Any]:
    return {"cpu": torch} | {name: one for name in ("cuda", "xpu") if (one := getattr(torch, name)).is_initialized()}


def slow_states() -> RandomState:
    states: RandomState = {"python": random.getstate()}
    if (numpy_random := sys.modules.get("numpy.random")) is not None:
        states["numpy"] = numpy_random.get_state(legacy=False)
    return states


class Generators:
    def __init__(self) -> None:
        self._slow: RandomState = {}
        self._fingerprint = b""
        self._are_in_use = False
        self._reads = 0

    def capture(self) -> RandomState:
        self._reads += 1
        if self._are_in_use or self._reads <= FIRST_READS or self._reads % READS_WHILE_IDLE == 0:
            self._slow = slow_states()
            if not self._are_in_use:
                earlier, self._fingerprint = self._fingerprint, pickle.dumps(self._slow)
                # Before that, the program is still seeding them and building its model.
                self._are_in_use = self._reads > FIRST_READS // 2 and earlier != self._fingerprint
        return {name: owner.get_rng_state() for name, owner in torch_generators().items()} | self._slow


def restore(state: RandomState) -> None:
    """From what JSON has made of it."""
    for name, owner in torch_generators().items():
        if name in state:
            owner.set_rng_state(torch.tensor(state[name], dtype=torch.uint8, device="cpu"))
    version, words, gauss = state["python"]
    random.setstate((version, tuple(words), gauss))
    if "numpy" in state and (numpy_random := sys.modules.get("numpy.random")) is not None:
        numpy_random.set_state(state["numpy"])
