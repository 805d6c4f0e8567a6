"""Runs something once a module has been imported. Like sitecustomize, any version of Python 3 may load this file."""

import sys
from collections.abc import Callable
from typing import Any


class ImportWatcher:
    """An import finder that lets the others find the module, and adds a step to its loading."""

    def __init__(self, name: str, action: "Callable[[], None]") -> None:
        self._name = name
        self._action = action

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self._name:
            return None
        finders: list[Any] = sys.meta_path
        others = (finder for finder in finders[finders.index(self) + 1 :] if hasattr(finder, "find_spec"))
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None or spec.origin is None:
            return None
        load = spec.loader.exec_module

        def load_and_act(module: Any) -> None:
            load(module)
            if self in sys.meta_path and module.__name__ == name:
                self.cancel()
                self._action()

        spec.loader.exec_module = load_and_act
        return spec

    def cancel(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)


def after_import(name: str, action: "Callable[[], None]") -> ImportWatcher:
    watcher = ImportWatcher(name, action)
    if name in sys.modules:
        action()
    else:
        sys.meta_path.insert(0, watcher)
    return watcher
