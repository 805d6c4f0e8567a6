"""Numerics as a regression test. docs/testing.md shows how."""

import random
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from opscope._api import record
from opscope._arguments import PathLike
from opscope._core import Error
from opscope._results import Comparison, compare, diagnose

__all__ = ["Golden", "assert_agrees"]

Run = Callable[[], object] | PathLike

RENEW_FLAG = "--opscope-renew"
MOST_GOLDEN_BYTES = 5 << 20


def _record_call(function: Callable[[], object], folder: Path, seed: int | None) -> Path:
    import torch

    from opscope import _returned

    if seed is not None:
        random.seed(seed)
        torch.manual_seed(seed)
        if (numpy := sys.modules.get("numpy")) is not None:
            numpy.random.seed(seed)
    with record(folder):
        _returned.note(function())
    return folder


def assert_agrees(
    reference: Run,
    candidate: Run,
    *,
    exact: bool = False,
    loss_scale: float | None = None,
    allow_partial: bool = False,
    seed: int | None = 0,
) -> Comparison:
    """Raise AssertionError with the verdict unless the two runs agree, and otherwise return their comparison.

    Each is a recording, or a function without arguments, which is recorded with all that it returns. Before each
    function, the generators of torch, Python and NumPy get `seed`. A verdict that holds for only a part of the runs
    fails too, unless `allow_partial` is set. `exact` and `loss_scale` are those of `compare`.
    """
    __tracebackhide__ = True
    return _assert_agrees(reference, candidate, exact, loss_scale, allow_partial, seed, "")


def _assert_agrees(
    reference: Run,
    candidate: Run,
    exact: bool,
    loss_scale: float | None,
    allow_partial: bool,
    seed: int | None,
    advice: str,
) -> Comparison:
    __tracebackhide__ = True
    scratch = Path(tempfile.mkdtemp(prefix="opscope-"))
    is_kept = False
    try:
        theirs, ours = (
            _record_call(run, scratch / name, seed) if callable(run) else Path(run)
            for name, run in (("reference", reference), ("candidate", candidate))
        )
        comparison = compare(theirs, ours, exact=exact, loss_scale=loss_scale)
        agrees = comparison.verdict in ("identical", "within_rounding")
        if agrees and (allow_partial or not comparison.partial):
            return comparison
        is_kept = any(scratch.iterdir())
        command = shlex.join(["opscope", "report", str(theirs), str(ours), "-o", "report.html"])
        lines = [
            *["Only a part of the runs could be shown to agree. To accept that, pass allow_partial=True."] * agrees,
            comparison.text(),
            f"\nFor a report with pictures: {command}{advice}",
        ]
        raise AssertionError("\n".join(lines))
    finally:
        if not is_kept:
            shutil.rmtree(scratch, ignore_errors=True)


class Golden:
    """Holds functions against the recordings that are kept under `folder`. The fixture `opscope_golden` gives one."""

    def __init__(self, folder: PathLike, *, renew: bool = False) -> None:
        self.folder = Path(folder)
        self._renew = renew
        self._calls = 0

    def __call__(
        self,
        function: Callable[[], object],
        *,
        exact: bool = False,
        loss_scale: float | None = None,
        allow_partial: bool = False,
        seed: int | None = 0,
        max_bytes: int = MOST_GOLDEN_BYTES,
    ) -> None:
        """As `assert_agrees`, with the golden recording as the reference. When renewing, replace that instead."""
        __tracebackhide__ = True
        self._calls += 1
        golden = self.folder if self._calls == 1 else self.folder.with_name(f"{self.folder.name}.{self._calls}")
        if self._renew:
            _renew(golden, function, seed, max_bytes)
        elif golden.exists():
            advice = f"\nIf the change is meant, run this test with {RENEW_FLAG}."
            _assert_agrees(golden, function, exact, loss_scale, allow_partial, seed, advice)
        else:
            raise AssertionError(f"{golden} is missing. To record it, run this test with {RENEW_FLAG}.")


def _renew(golden: Path, function: Callable[[], object], seed: int | None, max_bytes: int) -> None:
    """The old recording stays unless the new one is fit to replace it."""
    __tracebackhide__ = True
    if golden.exists() and any(path.name != "rank-0" for path in golden.iterdir()):
        raise Error(f"{golden} holds more than a golden recording, so it is not replaced")
    golden.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=golden.parent, prefix=".renewing-") as scratch:
        new = _record_call(function, Path(scratch, "new"), seed)
        diagnosis = diagnose(new)
        if diagnosis.verdict != "clear":
            raise AssertionError(f"This run is no good as a golden one.\n{diagnosis}")
        (process,) = new.glob("rank-*")
        size = sum(file.stat().st_size for file in process.iterdir())
        if size > max_bytes:
            raise AssertionError(
                f"The golden recording would take {size:,} bytes. Use a smaller model or fewer steps, or pass a "
                f"max_bytes above {max_bytes:,}."
            )
        golden.mkdir(exist_ok=True)
        for old in golden.iterdir():
            old.rename(Path(scratch, "old"))
        process.rename(golden / "rank-0")
