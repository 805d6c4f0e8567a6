"""The results of analyses, as Python objects."""

import json
from dataclasses import dataclass, field
from typing import Any, NoReturn, Self

from opscope import _core
from opscope._arguments import PathLike, Patterns, Steps, pattern_list, steps_text
from opscope._notebook import ShownAsText


def refuse_truth(result: object, advice: str) -> NoReturn:
    """`assert result` would mean that all is well, and `if result:` that something was found."""
    raise TypeError(f"a {type(result).__name__} is neither true nor false; {advice}")


@dataclass(frozen=True)
class Frame:
    file: str
    line: int
    function: str
    source: str


@dataclass(frozen=True)
class Finding:
    """One place to blame. `stack` is innermost first, and `details` holds every key of the JSON output."""

    kind: str
    phase: str
    step: int
    rank: int
    op: str
    module: str
    cause: str
    stack: tuple[Frame, ...] = field(repr=False)
    details: dict[str, Any] = field(repr=False)
    samples: tuple[int, ...] = field(default=(), repr=False)

    @classmethod
    def _from_json(cls, details: dict[str, Any]) -> Self:
        plain = {key: details[key] for key in ("kind", "phase", "step", "rank", "op", "module")}
        cause = details.get("cause", details["kind"])
        stack = tuple(Frame(**frame) for frame in details["stack"])
        return cls(**plain, cause=cause, samples=tuple(details.get("samples", ())), stack=stack, details=details)


class Diagnosis(ShownAsText):
    """What `opscope diagnose` reports. Printing it tells the story. `verdict` is "clear", "inconclusive" or "found"."""

    def __init__(self, result: _core.Diagnosis) -> None:
        self._json = result.json()
        self._brief = result.text(False)
        self._full = result.text(True)
        details = self.to_dict()
        self.findings = [Finding._from_json(finding) for finding in details["findings"]]
        self.suspicions = [Finding._from_json(finding) for finding in details["suspicions"]]
        self.harmless: list[dict[str, Any]] = details["harmless"]
        self.verdict: str = details["verdict"]
        self.without_gradient: list[dict[str, Any]] = details["without_gradient"]
        self.warnings: list[str] = details["warnings"]

    def text(self, *, everything: bool = False) -> str:
        return (self._full if everything else self._brief).rstrip("\n")

    def to_dict(self) -> dict[str, Any]:
        details: dict[str, Any] = json.loads(self._json)
        return details

    def __repr__(self) -> str:
        return self.text()

    def __bool__(self) -> NoReturn:
        refuse_truth(self, 'test `verdict == "clear"`, or `findings`')


class Report(ShownAsText):
    """A command's answer. Printing it gives the command's text, and `to_dict()` its JSON."""

    def __init__(self, text: str, json_text: str) -> None:
        self._text = text
        self._json = json_text

    def text(self) -> str:
        return self._text.rstrip("\n")

    def to_dict(self) -> dict[str, Any]:
        details: dict[str, Any] = json.loads(self._json)
        return details

    def __repr__(self) -> str:
        return self.text()

    def __bool__(self) -> bool:
        refuse_truth(self, "test a part of its `to_dict()`")


class Comparison(Report):
    """What `opscope compare` reports. `verdict` is "identical", "within_rounding", "inconclusive" or "diverges".

    It is true if the runs agree in all their steps, and so not if the verdict is `partial`.
    """

    def __init__(self, result: _core.Comparison) -> None:
        super().__init__(result.text(), result.json())
        details = self.to_dict()
        self.verdict: str = details["verdict"]
        self.findings = [Finding._from_json(finding) for finding in details["findings"]]
        self.harmless: list[dict[str, Any]] = details["harmless"]
        self.warnings: list[str] = details["warnings"]
        self.partial: bool = details["partial"]

    def __bool__(self) -> bool:
        return self.verdict in ("identical", "within_rounding") and not self.partial


class NonFiniteError(FloatingPointError):
    """Raised inside `record(stop_on_nan=True)` at the first damage."""

    def __init__(self, diagnosis: Diagnosis) -> None:
        super().__init__(diagnosis)
        self.diagnosis = diagnosis


class NumericsError(FloatingPointError):
    """Raised by the checker in the mode CHECK_NAN_INF_AND_ABORT."""


def raise_checker_error() -> None:
    if (message := _core.take_checker_error()) is not None:
        raise NumericsError(message)


def diagnose(directory: PathLike, *, steps: Steps = None, ignore: Patterns = ()) -> Diagnosis:
    """Find what went wrong in a run, other than the kinds in `ignore`. Raises Error if it cannot be read."""
    return Diagnosis(_core.diagnose(directory, steps_text(steps), pattern_list(ignore)))


def precision(directory: PathLike, *, steps: Steps = None) -> Report:
    """Tell from a float32 recording what float16 would lose, and the safe loss scales. Raises Error if it cannot."""
    advice = _core.precision(directory, steps_text(steps))
    return Report(advice.text(), advice.json())


def compare(
    reference: PathLike,
    candidate: PathLike,
    *,
    loss_scale: float | None = None,
    exact: bool = False,
    output: PathLike | None = None,
) -> Comparison:
    """Find where the candidate first really leaves the reference. Raises Error if either cannot be read.

    `output` names an .html file for the report, or an .xlsx or .csv file, which gets a row for each tensor.
    """
    if output is not None and _core.is_report_name(output):
        return Comparison(_core.compare_with_report(reference, candidate, loss_scale, exact, output))
    return Comparison(_core.compare(reference, candidate, loss_scale, exact, output, needs_saved_tensors=False))
