import os

_Path = str | os.PathLike[str]

def compare_accuracy(
    reference: _Path, candidate: _Path | None, table: _Path, loss_scale: float, with_tensors: bool
) -> str: ...
