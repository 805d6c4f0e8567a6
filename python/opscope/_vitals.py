"""Setting this process's vitals, and reading those of a recording."""

import json

from opscope import _core
from opscope._arguments import PathLike


def vitals_enabled() -> bool:
    """Return whether vitals are kept: in a recording, or once OPSCOPE_VITAL or TORCH_VITAL is found non-empty."""
    return _core.vitals_enabled()


def set_vital(name: str, attribute: str, value: object) -> bool:
    """Set `name.attribute` to `str(value)`. While vitals are off, do nothing and return False."""
    if not vitals_enabled():
        return False
    return _core.set_vital(*(str(part).encode(errors="backslashreplace").decode() for part in (name, attribute, value)))


def read_vitals() -> str:
    """Return the lines that are printed at exit, or nothing while vitals are off."""
    return _core.read_vitals().decode(errors="backslashreplace")


def vitals(directory: PathLike) -> dict[str, dict[str, str]]:
    """Return a recording's vitals by process, as in `["rank 0"]["Training.loss"]`. The job may still be running."""
    return {process["process"]: process["vitals"] for process in json.loads(_core.vitals_json(directory))["processes"]}
