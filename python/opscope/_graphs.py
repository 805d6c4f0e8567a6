"""Graphs of a recording, and of a backward pass or a block of code without one."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack, overload

from opscope import _core
from opscope._arguments import PathLike, Patterns, pattern_list
from opscope._notebook import Picture


class GraphOptions(TypedDict, total=False):
    view: Literal["both", "forward", "backward"]
    step: int | None
    rank: int | None
    modules: Patterns
    around: str | int
    depth: int | None
    detail: Literal["ops", "lines", "modules"] | None
    fold: bool


@overload
def graph(directory: PathLike, output: None = None, **options: Unpack[GraphOptions]) -> Picture: ...
@overload
def graph(directory: PathLike, output: PathLike, **options: Unpack[GraphOptions]) -> Path: ...
def graph(
    directory: PathLike,
    output: PathLike | None = None,
    *,
    view: Literal["both", "forward", "backward"] = "both",
    step: int | None = None,
    rank: int | None = None,
    modules: Patterns = (),
    around: str | int = "",
    depth: int | None = None,
    detail: Literal["ops", "lines", "modules"] | None = None,
    fold: bool = True,
) -> Picture | Path:
    """Draw one step of a recording, as `opscope graph` does.

    Return the `Path` of `output`, or without one a `Picture`, which a notebook shows.
    """
    if view not in ("both", "forward", "backward"):
        raise _core.Error(f"there is no view {view!r}; choose 'both', 'forward' or 'backward'")
    chosen = _core.GraphView[view.upper()]
    patterns = pattern_list(modules)
    svg = _core.draw_graph(directory, output, chosen, step, rank, patterns, str(around), depth, detail, fold)
    return Picture(svg) if output is None else Path(output)


@contextlib.contextmanager
def collect_stacks() -> Iterator[None]:
    """Collect call stacks for the graphs that are dumped within the block. Both passes must run in it."""
    import torch  # noqa: F401

    from opscope import _live

    with _live.KeepRecording():
        yield


def backward(tensors: Any, *args: Any, dump_backward_graph_path: PathLike | None = None, **kwargs: Any) -> None:
    """Call `torch.autograd.backward`, and write its graphs and call stacks into a folder, also if it raises."""
    import torch

    with dumping(dump_backward_graph_path):
        torch.autograd.backward(tensors, *args, **kwargs)


def grad(outputs: Any, inputs: Any, *args: Any, dump_backward_graph_path: PathLike | None = None, **kwargs: Any) -> Any:
    """Call `torch.autograd.grad`, and write its graphs and call stacks into a folder, also if it raises."""
    import torch

    with dumping(dump_backward_graph_path):
        return torch.autograd.grad(outputs, inputs, *args, **kwargs)


@contextlib.contextmanager
def capture_backward_subgraph_guard(dump_dir_path: PathLike, need_dump_grad_tensors: bool = False) -> Iterator[None]:
    """When backward later runs the autograd nodes made in the block, dump those and their neighbours."""
    import torch

    from opscope import _live

    folder = make_folder(dump_dir_path)

    @contextlib.contextmanager
    def visit(block: _core.Block, roots: Sequence[Any]) -> Iterator[None]:
        start = _core.position()
        gradients: list[str] = []
        with contextlib.ExitStack() as hooks:
            for node in nodes_within(numbers, roots) if need_dump_grad_tensors else ():
                hooks.enter_context(node.register_prehook(GradientPrinter(node, gradients)))
            try:
                yield
            finally:
                dump_backward(start, block, folder, "".join(gradients))

    first = torch._C._autograd._get_sequence_nr()
    with _live.block(visit):
        yield
    numbers = range(first, torch._C._autograd._get_sequence_nr())
    if not numbers:
        warn(f"nothing will be dumped into {folder}: the block made no autograd node")


@contextlib.contextmanager
def capture_forward_subgraph_guard(file_path: PathLike) -> Iterator[None]:
    """Draw the block's ops, also if it raises. The file's extension is one of those that `opscope graph` writes."""
    _core.check_graph_file(file_path)
    file = make_folder(Path(file_path).parent) / Path(file_path).name
    with collect_stacks():
        start = _core.position()
        try:
            yield
        finally:
            try:
                _core.dump_forward(start, file)
                print(f"opscope: wrote {file}", file=sys.stderr)
            except _core.Error as error:
                warn(f"{file} was not written: {error}")


def nodes_within(numbers: range, roots: Sequence[Any]) -> Iterator[Any]:
    pending = [root.grad_fn for root in roots]
    seen = {None}
    while pending:
        node = pending.pop()
        if node in seen or node._sequence_nr() < numbers.start:
            continue
        seen.add(node)
        pending.extend(successor for successor, _ in node.next_functions)
        if node._sequence_nr() in numbers:
            yield node


class GradientPrinter:
    def __init__(self, node: Any, lines: list[str]) -> None:
        self._name = f"{node.name()} #{node._sequence_nr()}"
        self._lines = lines

    def __call__(self, gradients: Sequence[Any]) -> None:
        for index, gradient in enumerate(gradients):
            if gradient is None:
                continue
            try:
                data = gradient.tolist()
            except RuntimeError as error:  # as for a sparse tensor
                data = f"cannot be read: {error}"
            facts = {"place": gradient.device, "shape": list(gradient.shape), "dtype": gradient.dtype, "data": data}
            self._lines.append(f"Variable: gradient {index} of {self._name}\n")
            self._lines.extend(f"  - {key}: {value}\n" for key, value in facts.items())


def warn(message: str) -> None:
    print(f"opscope: warning: {message}", file=sys.stderr)


def make_folder(path: PathLike) -> Path:
    folder = Path(path).absolute()
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{path} is no folder, so graphs cannot be written into it")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def dump_backward(start: _core.Position, block: _core.Block | None, folder: Path, gradients: str = "") -> None:
    """The pass has run by now, and a failure here must not cost the program its results."""
    try:
        prefix = _core.dump_backward(start, block, folder)
        if gradients:
            Path(f"{prefix}_grad_tensors.log").write_text(gradients)
        print(f"opscope: wrote {prefix}_*", file=sys.stderr)
    except (_core.Error, OSError) as error:
        warn(f"the backward graph was not written: {error}")


@contextlib.contextmanager
def dumping(path: PathLike | None) -> Iterator[None]:
    if path is None:
        yield
        return
    from opscope import _live

    folder = make_folder(path)
    with _live.KeepRecording() as kept:
        if kept.started_recording:
            _live.name_parameters()
        start = _core.position()
        try:
            yield
        finally:
            dump_backward(start, None, folder)
