"""The stand-in for paddle.amp.debugging.compare_accuracy."""

from opscope import _core
from opscope._arguments import PathLike


def compare_accuracy(
    dump_path: PathLike,
    another_dump_path: PathLike | None,
    output_filename: PathLike,
    loss_scale: float = 1,
    dump_all_tensors: bool = False,
) -> None:
    """Compare two runs, print the verdict, and write a row for each tensor to an .xlsx or .csv file.

    `dump_path` is the reference, usually the float32 run; with None for `another_dump_path` it is listed alone.
    A `loss_scale` of 1 leaves the scale to be found. Tensors that both runs have saved are always compared
    exactly, and `dump_all_tensors` insists that there are some.
    Raises Error if a run cannot be read or the file written.
    """
    scale = None if loss_scale == 1 else float(loss_scale)
    comparison = _core.compare(dump_path, another_dump_path, scale, False, output_filename, bool(dump_all_tensors))
    print(comparison.text(), end="")
