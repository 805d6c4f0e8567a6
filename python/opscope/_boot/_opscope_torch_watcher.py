"""Runs something once torch has been imported. Like sitecustomize, any version of Python 3 may load this file."""

import sys
from collections.abc import Callable
from typing import Any


class TorchWatcher:
    """An import finder that lets the others find torch, and adds a step to its loading."""

    def __init__(self, action: "Callable[[], None]") -> None:
        self._action = action

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "torch":
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None or spec.origin is None:
            return None
        load = spec.loader.exec_module

        def load_and_act(module: Any) -> None:
            load(module)
            if self in sys.meta_path and module.__name__ == "torch":
                sys.meta_path.remove(self)
                self._action()

        spec.loader.exec_module = load_and_act
        return spec


def after_torch_import(action: "Callable[[], None]") -> None:
    if "torch" in sys.modules:
        action()
    else:
        sys.meta_path.insert(0, TorchWatcher(action))
