"""What the latest steps have read, and how the first steps went, by which a replay finds its place in the program."""

import collections
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opscope._batches import MOST_READ_AHEAD
from opscope._follower import BatchFacts
from opscope._held import HeldTree
from opscope._random_state import Generators, RandomState

# A replay runs its step in the place of one of these. The first two may still be starting up.
FIRST_TWIN = 2
TWINS = 8

MOST_ENTRIES = 1024
MOST_BATCH_BYTES = 512 << 20
# These are often on a GPU, and matter little beside a loader's batch.
MOST_INPUT_BYTES = 512 << 20
MOST_INPUT_BYTES_BESIDE_LOADER = 32 << 20


class Entry(NamedTuple):
    """A batch, or the inputs of a model's call."""

    source: str  # the loader, or the model's class
    number: int  # from 1: among the loader's batches, or among the step's calls of that class
    step: int
    held: HeldTree
    random: RandomState
    facts: BatchFacts | None = None


class Mark(NamedTuple):
    """How far a step had come at a backward pass."""

    batches: dict[str, int]
    calls: dict[str, int]


@dataclass
class Outline:
    step: int
    random: RandomState
    marks: list[Mark] = field(default_factory=list)
    updater: object = None  # tells the steps of a GAN's two models apart
    ends: int = 0  # how many updates have ended it


class Entries:
    """Drops the oldest to stay within its room."""

    def __init__(self) -> None:
        self.all: collections.deque[Entry] = collections.deque()
        self.copies = False
        self._bytes = 0

    def add(self, entry: Entry, most_bytes: int) -> None:
        self.all.append(entry)
        self._bytes += entry.held.bytes
        while len(self.all) > 1 and (self._bytes > most_bytes or len(self.all) > MOST_ENTRIES):
            self._drop()

    def drop_before(self, step: int, spared: int) -> None:
        self.copies = self.copies or not all(entry.held.is_intact() for entry in self.all)
        while len(self.all) > spared and self.all[spared].step < step:
            self._drop()

    def _drop(self) -> None:
        self._bytes -= self.all.popleft().held.bytes


class StepNotes:
    def __init__(self) -> None:
        self._generators = Generators()
        self.current = Outline(0, self._generators.capture())
        self.previous: Outline | None = None
        self._first: list[Outline] = []
        self._batches: dict[str, Entries] = collections.defaultdict(Entries)
        self._calls = Entries()
        self._fetched: dict[str, int] = {}
        self._exhausted: set[str] = set()
        self._called: dict[str, int] = {}
        self.has_unused_call = False  # since the last backward pass
        self.has_ended_epoch = False  # since that call

    def add_batch(self, loader: str, batch: object, facts: BatchFacts) -> None:
        self._fetched[loader] = number = self._fetched.get(loader, 0) + 1
        self._exhausted.discard(loader)
        entries = self._batches[loader]
        held = HeldTree(batch, entries.copies, 4 * MOST_BATCH_BYTES, is_batch=True)
        entries.add(Entry(loader, number, self.current.step, held, self._generators.capture(), facts), MOST_BATCH_BYTES)

    def end_epoch(self, loader: str) -> None:
        self._exhausted.add(loader)
        self.has_ended_epoch = True

    def add_call(self, kind: str, arguments: object) -> None:
        self._called[kind] = number = self._called.get(kind, 0) + 1
        self.has_unused_call, self.has_ended_epoch = True, False
        room = MOST_INPUT_BYTES_BESIDE_LOADER if self._batches else MOST_INPUT_BYTES
        held = HeldTree(arguments, self._calls.copies, room, is_batch=False)
        self._calls.add(Entry(kind, number, self.current.step, held, self._generators.capture()), room)

    def add_pass(self) -> None:
        # A trainer that reads ahead has asked for one more, as it does in any other step.
        batches = {loader: count + (loader in self._exhausted) for loader, count in self._fetched.items()}
        self.current.marks.append(Mark(batches, dict(self._called)))
        self.has_unused_call = False

    def begin_step(self, step: int) -> None:
        if step != self.current.step:
            self.previous, self._called = self.current, {}
            self.current = Outline(step, {})
            if len(self._first) < TWINS:
                self._first.append(self.previous)
            self._calls.drop_before(step - 1, 0)
            for entries in self._batches.values():
                entries.drop_before(step - 1, MOST_READ_AHEAD)
        if self.previous is not None:
            self.previous.ends += 1
        self.current.random = self._generators.capture()

    def twin_of(self, outline: Outline) -> Outline:
        """The earliest step that does the same work, or else the most alike."""
        passes = len(outline.marks)
        earlier = [one for one in self._first if FIRST_TWIN <= one.step < outline.step and one.marks]
        if outline.step < TWINS:
            earlier.append(outline)
        return min(
            earlier or [outline],
            key=lambda one: (
                outline.updater not in (None, one.updater),
                len(one.marks) < passes,
                outline.updater is not None and len(one.marks) != passes,
            ),
        )

    def describe(self, bad_pass: int | None) -> dict[str, Any]:
        """With a Held for each tensor."""
        steps = [self._alignment(one, bad_pass) for one in (self.previous, self.current) if one is not None]
        return {
            "steps": steps,
            "alternates": len({one.updater for one in self._first} - {None}) > 1,
            "batches": [self._described(entry) for entries in self._batches.values() for entry in entries.all],
            "calls": [self._described(entry) for entry in self._calls.all],
        }

    def _alignment(self, outline: Outline, bad_pass: int | None) -> dict[str, Any]:
        """By how much the numbers of batches and calls exceed those of the twin."""
        twin = self.twin_of(outline)
        described = {"step": outline.step, "twin": twin.step, "ends": twin.ends, "random": outline.random}
        if not outline.marks or not twin.marks:
            return described | {"batches": {}, "calls": {}}
        last = len(outline.marks) - 1
        # A program that skips updates makes more passes in such a step than its twin has room for.
        if bad_pass is not None and outline is self.current:
            last = min(last, max(bad_pass, len(twin.marks) - 1))
        own, other = outline.marks[last], twin.marks[-1]
        return described | {
            "batches": {
                name: count - other.batches[name] for name, count in own.batches.items() if name in other.batches
            },
            "calls": {name: count - other.calls[name] for name, count in own.calls.items() if name in other.calls},
        }

    @staticmethod
    def _described(entry: Entry) -> dict[str, Any]:
        described = entry._asdict()
        described["tree"] = described.pop("held").tree
        return described
