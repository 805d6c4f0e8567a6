"""The planner's results. Printing one gives the command's report, and `to_dict()` its JSON."""

import json
import os
from typing import Any

from opscope import _plan_core
from opscope._arguments import PathLike
from opscope._notebook import ShownAsText, framed


class _Result(ShownAsText):
    def __init__(self, answer: _plan_core.Answer) -> None:
        self._answer = answer

    def to_dict(self) -> dict[str, Any]:
        details: dict[str, Any] = json.loads(self.render("json"))
        return details

    def render(self, format: str) -> str:
        """As text, json, csv, megatron, torchtitan, mindformers, html, svg or perfetto, if the result has that form."""
        return self._answer.render(format)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a file in the format that its ending names, as the commands' -o does."""
        self._answer.save(os.fspath(path), overwrite)

    def __repr__(self) -> str:
        return self.render("text").rstrip("\n")


class _Drawn(_Result):
    def _repr_html_(self) -> str:
        return framed(self.render("html"))


class Explanation(_Result):
    """A term's formula in symbols and with its values put in. A function has no `value`."""

    def __init__(self, answer: _plan_core.Answer) -> None:
        super().__init__(answer)
        details = self.to_dict()
        self.value: float | None = details["value"]
        self.formula: str = details["formula"]
        self.with_values: str = details["with_values"]


class Estimate(_Drawn):
    """One layout, in seconds and bytes. `estimate(model, **result.settings)` gives it again."""

    def __init__(self, answer: _plan_core.Answer) -> None:
        super().__init__(answer)
        details = self.to_dict()
        self.settings: dict[str, Any] = details["settings"]
        self.fits: bool = details["fits"]
        self.step_time: float = details["step_time"]
        self.tokens_per_second: float = details["tokens_per_second"]
        self.mfu: float = details["mfu"]
        self.allocated: int = details["allocated"]
        self.reserved: int = details["reserved"]
        self.time: dict[str, float] = details["time"]
        self.stages: list[dict[str, int]] = details["stages"]
        self.parameters: int = details["model"]["parameters"]
        self.active_parameters: int = details["model"]["active_parameters"]
        self.notes: list[str] = details["notes"]
        training = details.get("training", {})  # only with `tokens`
        self.days: float | None = training.get("days")
        self.gpu_hours: float | None = training.get("gpu_hours")
        self.cost: float | None = training.get("cost")

    def __bool__(self) -> bool:
        return self.fits

    def explain(self, term: str, *, stage: int | None = None) -> Explanation:
        """By default on the fullest stage for memory, and on the busiest for the rest."""
        return Explanation(self._answer.explain(term, -1 if stage is None else stage))

    def terms(self, *, stage: int | None = None) -> dict[str, float]:
        """The value of every term."""
        listed = _Result(self._answer.explain("all", -1 if stage is None else stage)).to_dict()["terms"]
        return {term["name"]: float(term["value"]) for term in listed if term["value"] is not None}


class Ranking(_Drawn):
    """The fastest layouts that fit. If none does, `best` is None, and `nearest` and `enough_gpus` say what would."""

    def __init__(self, answer: _plan_core.Answer) -> None:
        super().__init__(answer)
        details = self.to_dict()
        estimates = [Estimate(each) for each in answer.estimates]
        self.plans = estimates if details["plans"] else []
        self.best = self.plans[0] if self.plans else None
        self.nearest = estimates[0] if details["nearest"] else None
        self.enough_gpus: int | None = details["enough_gpus"]
        self.refused: dict[str, int] = details["refused"]

    def __bool__(self) -> bool:
        return self.best is not None


class Balance(_Drawn):
    """A pipeline's plan, as plan[recompute type][chunk][stage], in milliseconds and MB. It is None if nothing fits."""

    def __init__(self, answer: _plan_core.Answer) -> None:
        super().__init__(answer)
        details = self.to_dict()
        self.fits: bool = details["fits"]
        self.plan: dict[str, list[list[int]]] | None = details["plan"]
        self.iteration_time: float | None = details.get("iteration_time")
        self.lower_bound: float | None = details.get("lower_bound")
        self.stage_peaks: list[float] = details.get("stage_peaks", [])
        self.estimate = next(map(Estimate, answer.estimates), None)

    def __bool__(self) -> bool:
        return self.fits


class Calibration(_Result):
    """Fitted constants, by profile. Pass it as `overrides`."""

    def __init__(self, answer: _plan_core.Answer) -> None:
        super().__init__(answer)
        details = self.to_dict()
        self.residuals: list[dict[str, Any]] = details["residuals"]
        self.constants: dict[str, dict[str, float]] = {}
        for constant in details["constants"]:
            self.constants.setdefault(constant["profile"], {})[constant["name"]] = constant["after"]


class MemoryFit(_Result):
    """A layer's memory figures in MB. One that the dry runs do not determine is None, and `further_runs` would."""

    def __init__(self, answer: _plan_core.Answer) -> None:
        super().__init__(answer)
        details = self.to_dict()
        self.figures: dict[str, float | None] = details["figures"]
        self.residuals: list[dict[str, Any]] = details["residuals"]
        self.further_runs: list[dict[str, Any]] = details["further_runs"]
