"""The HTML report of one run or two."""

from typing import NoReturn

from opscope import _core
from opscope._arguments import PathLike, Patterns, pattern_list
from opscope._notebook import framed
from opscope._results import refuse_truth


class HtmlReport:
    """What `opscope report` writes. A notebook shows the page, and printing it gives the verdict."""

    def __init__(self, result: _core.HtmlReport) -> None:
        self._result = result

    @property
    def html(self) -> str:
        return self._result.html().decode(errors="replace")

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write an .html file. It replaces an earlier report, and another file only with `overwrite`."""
        self._result.write(path, overwrite)

    def __repr__(self) -> str:
        return self._result.text().decode(errors="replace").rstrip("\n")

    def _repr_html_(self) -> str:
        return framed(self.html)

    def __bool__(self) -> NoReturn:
        refuse_truth(self, "test the result of `diagnose` or `compare`")


def report(
    directory: PathLike,
    candidate: PathLike | None = None,
    *,
    output: PathLike | None = None,
    overwrite: bool = False,
    step: int | None = None,
    rank: int | None = None,
    loss_scale: float | None = None,
    exact: bool = False,
    ignore: Patterns = (),
) -> HtmlReport:
    """Make the report of a run, or of `candidate` against it, and save it if `output` is given.

    The arguments are those of `opscope report`. Raises Error if a run cannot be read, or the file written.
    """
    if candidate is None and (exact or loss_scale is not None):
        raise _core.Error("exact and loss_scale need two runs")
    if output is not None:
        _core.check_report_file(output, overwrite)
    run, reference = (directory, None) if candidate is None else (candidate, directory)
    result = HtmlReport(_core.report(run, reference, loss_scale, exact, step, rank, pattern_list(ignore)))
    if output is not None:
        result.save(output, overwrite=overwrite)
    return result
