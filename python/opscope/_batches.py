"""Follows DataLoaders: what each batch holds, which samples those are, and how long the program waits for it."""

import collections
import contextlib
import itertools
import threading
import time
import weakref
from typing import Any

import torch
from torch.utils import data
from torch.utils.data.dataloader import _BaseDataLoaderIter

from opscope import _core
from opscope._built_in_vitals import publish
from opscope._core import LoopEvent
from opscope._follower import BatchFacts, Follower
from opscope._guards import encodable, hook
from opscope._trees import is_array, tensors_in
from opscope._wrapping import AnyFunction, wrap

# Asking any other for its length may run the program's code, and draw its random numbers.
PLAIN_SAMPLERS = (data.SequentialSampler, data.RandomSampler, data.DistributedSampler)

# A trainer may read this many batches ahead of the step that uses them.
MOST_READ_AHEAD = 4

in_thread = threading.local()
_recordings = itertools.count()


def is_fetching() -> bool:
    return getattr(in_thread, "depth", 0) > 0


def whole_numbers(index: Any) -> list[int]:
    """Empty for keys of another kind."""
    if (isinstance(index, torch.Tensor) and index.is_cpu) or is_array(index):
        index = index.tolist()
    if not isinstance(index, list | tuple | range):
        return []
    try:
        numbers = [one.__index__() for one in index]
    except (AttributeError, TypeError):
        return []
    return numbers if all(number.bit_length() < 64 for number in numbers) else []


def facts_of(iterator: Any, index: Any) -> BatchFacts:
    dataset = iterator._dataset
    # Without a batch size, the loader gives single samples.
    index = [index] if type(index) is int else index
    size = len(index) if isinstance(index, list | tuple | range) or (is_array(index) and index.ndim == 1) else 0
    samples = whole_numbers(index)
    # The indices of a random split would be of no use in another run.
    while type(dataset) is data.Subset:
        samples = whole_numbers([dataset.indices[sample] for sample in samples])
        dataset = dataset.dataset
    keeps_order = iterator._collate_fn is data.default_collate
    return BatchFacts(encodable(type(dataset).__name__), samples, len(samples) or size, keeps_order)


def name_of(iterator: Any) -> str:
    sampler = iterator._index_sampler
    own = getattr(sampler, "__dict__", {})
    kinds = (type(one).__name__ for one in (iterator._dataset, sampler, own.get("sampler")))
    return ascii((*kinds, own.get("batch_size"), iterator._num_workers))


class Batches:
    def __init__(self, follower: Follower, observes_ops: bool) -> None:
        self._follower = follower
        # An iterator holds under this key what its sampler has given for the batches that are still to come.
        self._key = f"_opscope_indices_{next(_recordings)}"
        self._unnoted: collections.deque[tuple[list[weakref.ref[torch.Tensor]], BatchFacts]] = collections.deque(
            maxlen=MOST_READ_AHEAD
        )
        self._observes_ops = observes_ops

    def install(self, undo: contextlib.ExitStack) -> None:
        wrap(undo, data.DataLoader, "__iter__", self._around_iter)
        wrap(undo, _BaseDataLoaderIter, "__next__", self._around_next)
        wrap(undo, _BaseDataLoaderIter, "_reset", self._around_reset)
        wrap(undo, _BaseDataLoaderIter, "_next_index", self._around_next_index)

    def catch_up(self) -> None:
        """Note the batches that were read ahead, before a step that is recorded."""
        while self._unnoted and _core.is_observing():
            references, facts = self._unnoted.popleft()
            self._note([tensor for reference in references if (tensor := reference()) is not None], facts)

    def _around_iter(self, start_epoch: AnyFunction) -> AnyFunction:
        def wrapper(loader: Any) -> Any:
            start = time.perf_counter()
            iterator = start_epoch(loader)
            self._note_iterator(loader, start)
            return iterator

        return wrapper

    def _around_reset(self, reset: AnyFunction) -> AnyFunction:
        def wrapper(iterator: Any, *args: Any, **kwargs: Any) -> Any:
            vars(iterator)[self._key] = collections.deque()
            return reset(iterator, *args, **kwargs)

        return wrapper

    def _around_next_index(self, next_index: AnyFunction) -> AnyFunction:
        def wrapper(iterator: Any) -> Any:
            index = next_index(iterator)
            # Workers are ahead by batches of which nothing is known, if they started before the recording.
            if iterator._num_workers == 0:
                vars(iterator)[self._key] = collections.deque([index])
            elif self._key in vars(iterator):
                # A sampler may fill the same list again.
                vars(iterator)[self._key].append(list(index) if type(index) is list else index)
            return index

        return wrapper

    def _around_next(self, fetch: AnyFunction) -> AnyFunction:
        def wrapper(iterator: Any) -> Any:
            start = time.perf_counter()
            in_thread.depth = getattr(in_thread, "depth", 0) + 1
            try:
                fetched = [fetch(iterator)]
            except BaseException as error:
                self._note_no_batch(iterator, start, isinstance(error, StopIteration))
                raise
            finally:
                in_thread.depth -= 1
            self._take_batch(iterator, start, fetched)
            return fetched.pop()

        return wrapper

    @hook
    def _note_iterator(self, loader: Any, start: float) -> None:
        _core.note_data_wait(time.perf_counter() - start, 0)
        publish("Dataloader.batch_size", loader.batch_size)
        publish("Dataloader.workers", loader.num_workers)
        publish("Dataloader.sampler", type(loader.sampler).__name__)
        batches = 0
        if type(loader.sampler) in PLAIN_SAMPLERS and type(loader.batch_sampler) is data.BatchSampler:
            with contextlib.suppress(Exception):
                batches = len(loader.batch_sampler)
        _core.note_loop_event(LoopEvent.NEW_ITERATOR, count=batches)

    @hook
    def _note_no_batch(self, iterator: Any, start: float, is_end: bool) -> None:
        _core.note_data_wait(time.perf_counter() - start, 0)
        if is_end:
            self._follower.end_epoch(name_of(iterator))
        else:
            # Whether that has used up a batch cannot be told.
            vars(iterator).pop(self._key, None)

    @hook
    def _take_batch(self, iterator: Any, start: float, fetched: list[Any]) -> None:
        _core.note_data_wait(time.perf_counter() - start, 1)
        _core.note_loop_event(LoopEvent.BATCH)
        waiting = vars(iterator).get(self._key)
        index = waiting.popleft() if waiting else None
        # A loader within a dataset gives parts of a sample.
        if is_fetching():
            return
        facts = _core.unrecorded(facts_of, iterator, index if getattr(iterator, "_in_order", True) else None)
        fetched[0], facts = self._follower.take_batch(name_of(iterator), fetched[0], facts)
        if _core.is_observing():
            self._note(tensors_in(fetched[0]), facts)
        elif self._observes_ops:
            self._unnoted.append((list(map(weakref.ref, tensors_in(fetched[0]))), facts))

    def _note(self, tensors: list[torch.Tensor], facts: BatchFacts) -> None:
        # The last batch of an iterable dataset may be short.
        sizes = {tensor.shape[0] for tensor in tensors if tensor.dim() > 0}
        size = facts.size
        if not facts.samples and size not in sizes:
            size = sizes.pop() if size and len(sizes) == 1 else 0
        if tensors:
            _core.note_batch(facts.dataset, facts.samples, size, facts.keeps_order, [one._cdata for one in tensors])
