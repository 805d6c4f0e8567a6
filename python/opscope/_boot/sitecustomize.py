"""Put on PYTHONPATH by `opscope run`, so that every Python below it records from the moment it has imported torch.

Any version of Python 3 may load this file.
"""

import importlib
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent


def start_recording() -> None:
    try:
        if "opscope" not in sys.modules:
            # By path, because the program's environment need not be the one that holds opscope.
            spec: Any = importlib.util.spec_from_file_location("opscope", HERE.parent / "__init__.py")
            sys.modules["opscope"] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules["opscope"])
        importlib.import_module("opscope._autostart").start()
    except Exception as error:
        if not hasattr(sys.modules.get("opscope"), "record"):
            sys.modules.pop("opscope", None)
            advice = " Install opscope into the environment of " + sys.executable
        else:
            advice = ""
        print("opscope: warning: the program runs unrecorded:", repr(error) + "." + advice, file=sys.stderr)


def load_shadowed_sitecustomize() -> None:
    sys.path[:] = [entry for entry in sys.path if Path(entry) != HERE]
    this = sys.modules.pop(__name__)
    try:
        if importlib.util.find_spec(__name__) is not None:
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, this)


if os.environ.get("OPSCOPE_RUN"):
    importlib.import_module("_opscope_import_watcher").after_import("torch", start_recording)
load_shadowed_sitecustomize()
