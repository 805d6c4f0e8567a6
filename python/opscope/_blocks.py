"""Blocks of forward code that wait for the backward pass which runs their autograd nodes."""

import bisect
import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from opscope import _core

# A block whose nodes are never run must not keep the recorder running for good. A pipeline makes many wait at once.
MOST_PASSES_AWAITED = 64
MOST_BLOCKS_WAITING = 4096

# Is given the block and the tensors that the pass starts from, and surrounds the pass.
Visitor = Callable[[_core.Block, Sequence[Any]], contextlib.AbstractContextManager[None]]


@dataclass(eq=False)
class Block:
    numbers: range  # of its nodes
    thread: int
    visitor: Visitor
    release: Callable[[], None]
    passes_missed: int = 0


waiting: list[Block] = []


def await_backward(block: Block) -> None:
    if not block.numbers:
        block.release()
        return
    waiting.append(block)
    if len(waiting) > MOST_BLOCKS_WAITING:
        waiting.pop(0).release()


@contextlib.contextmanager
def visited(outputs: Sequence[Any]) -> Iterator[None]:
    """Surround a backward pass with the visitors of the blocks that it reaches."""
    roots = [output for output in outputs if isinstance(output, torch.Tensor)]
    numbers = sorted(_core.walk_graph([root._cdata for root in roots])[0])
    with contextlib.ExitStack() as stack:
        for block in list(waiting):
            first, end = (bisect.bisect_left(numbers, bound) for bound in bounds(block))
            block.passes_missed += 1
            if first == end and block.passes_missed < MOST_PASSES_AWAITED:
                continue
            waiting.remove(block)
            stack.callback(block.release)
            if first != end:
                stack.enter_context(block.visitor(_core.Block(block.thread, *bounds(block)), roots))
        yield


def bounds(block: Block) -> tuple[int, int]:
    return block.numbers.start, block.numbers.stop
