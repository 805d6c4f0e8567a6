"""What a recording says of tensor memory, as a Python object."""

import json
from typing import Any, NoReturn

from opscope import _core
from opscope._arguments import PathLike, Steps, steps_text
from opscope._notebook import ShownAsText
from opscope._results import Finding, refuse_truth


class Memory(ShownAsText):
    """What `opscope memory` reports. `peak_bytes` and `categories` are those of the device with the highest peak."""

    def __init__(self, result: _core.MemoryUse) -> None:
        self._result = result
        details = self.to_dict()
        peak = max((device["peak"] for device in details["devices"]), key=lambda peak: peak["bytes"])
        self.peak_bytes: int = peak["bytes"]
        self.categories: dict[str, int] = peak["categories"]
        self.findings = [Finding._from_json(finding) for finding in details["findings"]]
        self.warnings: list[str] = details["warnings"]

    def text(self) -> str:
        return self._result.text().rstrip("\n")

    def to_dict(self) -> dict[str, Any]:
        details: dict[str, Any] = json.loads(self._result.json())
        return details

    def write_timeline(self, file: PathLike) -> None:
        """Write a .json file that Perfetto opens."""
        self._result.write_timeline(file)

    def __repr__(self) -> str:
        return self.text()

    def __bool__(self) -> NoReturn:
        refuse_truth(self, "test its `findings` or `peak_bytes`")


def memory(directory: PathLike, *, steps: Steps = None) -> Memory:
    """Split a recording's peak of tensor memory, and find its leaks. Raises Error if it cannot be read."""
    return Memory(_core.memory(directory, steps_text(steps)))
