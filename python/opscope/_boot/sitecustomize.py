"""Makes every Python below `opscope run` record from the moment it has imported torch.

It is found through PYTHONPATH or opscope.pth. Any version of Python 3 may load this file.
"""

import contextlib
import importlib
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
SETTINGS = os.environ.get("PYTHON_OPSCOPE_RUN", "")
IS_SANDBOXED = SETTINGS.startswith(("dry", "replay"))
MODE = "dry run" if SETTINGS.startswith("dry") else "replay"
WATCHER = "_opscope_import_watcher"


def load_opscope() -> Any:
    """Return the package, or None if it was built for another Python."""
    if "opscope" in sys.modules:
        return sys.modules["opscope"]
    # By path, because the program's environment need not be the one that holds opscope.
    spec: Any = importlib.util.spec_from_file_location("opscope", HERE.parent / "__init__.py")
    package = sys.modules["opscope"] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(package)
    except (ImportError, SyntaxError) as error:
        del sys.modules["opscope"]
        problem = f"the {MODE} cannot start" if IS_SANDBOXED else "warning: the program runs unrecorded"
        print(
            f"opscope: {problem}: {error!r}. Install opscope into the environment of", sys.executable, file=sys.stderr
        )
        if IS_SANDBOXED:
            os._exit(2)
        return None
    return package


def start_recording() -> None:
    if load_opscope() is not None:
        importlib.import_module("opscope._autostart").start()


def load_shadowed_sitecustomize() -> None:
    sys.path[:] = [entry for entry in sys.path if Path(entry) != HERE]
    this = sys.modules.pop(__name__)
    try:
        if importlib.util.find_spec(__name__) is not None:
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, this)


# Two installations may each have put their folder on the path.
if SETTINGS and WATCHER not in sys.modules:
    # Looking tells the sandbox that this Python will not run the real job. A launcher may have started it elsewhere.
    if IS_SANDBOXED and not Path("/proc/opscope-sandbox").exists():
        load_opscope()
        importlib.import_module("opscope._autostart").protect_files()
    if IS_SANDBOXED:
        # A Python may be built without ssl.
        with contextlib.suppress(ImportError):
            importlib.import_module("_opscope_checked_tls").install(contextlib.ExitStack())
    importlib.import_module(WATCHER).after_import("torch", start_recording)
load_shadowed_sitecustomize()
