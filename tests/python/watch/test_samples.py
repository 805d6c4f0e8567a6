"""A finding names the samples at fault where they can be known, and none where they cannot."""

import itertools
import math

import pytest
import torch
from support import cli
from torch import nn
from torch.utils import data

import opscope

BAD = [21, 22]


def rows(value=-1.0):
    """The batch size is that of other axes too, so that no size gives the batch's axis away."""
    values = torch.rand(32, 4, 4) + 1
    values[BAD, 3, 0] = value
    return values


def train(run, loader, compute, **options):
    weight = nn.Parameter(torch.ones(4))
    optimizer = torch.optim.SGD([weight], lr=0)
    with opscope.record(run, **options):
        for x in loader:
            optimizer.zero_grad()
            compute(x * weight).sum().backward()
            optimizer.step()
    return opscope.diagnose(run).findings[0]


KNOWN = {
    "elementwise": lambda x: x.log(),
    "time first": lambda x: x.transpose(0, 1).contiguous().log(),
    "batch last": lambda x: x.permute(1, 2, 0).log(),
    "flattened": lambda x: nn.functional.linear(x.flatten(0, 1), torch.eye(4)).log(),
    "flattened time first": lambda x: x.transpose(0, 1).reshape(16, 4).log(),
    "right operand": lambda x: (torch.eye(16) @ x.flatten(1).T).log(),
    "reduced": lambda x: x.transpose(0, 1).amin(0).log(),
    "stacked": lambda x: torch.stack([x, x, x, x]).log(),
    "sliced": lambda x: x[1:].log(),
    "in place": lambda x: x.clone().log_(),
    "padded in time": lambda x: nn.functional.pad(x, (0, 0, 1, 0), value=1.0).log(),
}

UNKNOWN = {
    "permuted": lambda x: x[torch.tensor([1, 0, 3, 2])].log(),
    "flipped": lambda x: x.flip(0).log(),
    "sorted": lambda x: x.sort(0).values.log(),
    "mixed up": lambda x: (x * 1e-3 + x.roll(1, 0)).log(),
    "contracted": lambda x: (torch.eye(4).flip(0) @ x.flatten(1)).log(),
    "every other": lambda x: x[::2].log(),
    "shifted by padding": lambda x: nn.functional.pad(x, (0, 0, 0, 0, 1, -1), value=1.0).log(),
    "rolled flat": lambda x: x.roll(16).log(),
    "put in other places": lambda x: torch.ones(4, 4, 4).index_put((torch.tensor([1, 0, 3, 2]),), x).log(),
    "all rows": lambda x: (x + x.amin(0) * 10).log(),
}


@pytest.mark.parametrize("compute", KNOWN.values(), ids=KNOWN)
def test_rows_are_followed_through_the_ops(run, compute):
    finding = train(run, data.DataLoader(rows(), 4), compute)
    assert (finding.samples, finding.details["batch"]["rows"]) == (tuple(BAD), [1, 2])


@pytest.mark.parametrize("compute", UNKNOWN.values(), ids=UNKNOWN)
def test_rows_that_have_moved_are_not_guessed(run, compute):
    finding = train(run, data.DataLoader(rows(), 4), compute)
    assert finding.op == "aten::log" and "samples" not in finding.details


@pytest.mark.parametrize("workers", [0, 2])
def test_bad_input_is_named_in_a_later_epoch_and_in_a_filtered_recording(run, workers):
    order = [*range(16)]
    loader = data.DataLoader(rows(math.nan), 4, sampler=order, num_workers=workers, persistent_workers=workers > 0)

    def epochs():
        yield from itertools.islice(loader, 2)
        order[:] = range(31, 15, -1)
        yield from loader

    finding = train(run, epochs(), torch.tanh, steps="3:")
    assert (finding.cause, finding.samples) == ("bad_input", (22, 21))


def test_a_gradient_has_its_samples(run):
    finding = train(run, data.DataLoader(rows(0), 4), torch.sqrt)
    assert (finding.phase, finding.samples) == ("backward", tuple(BAD))


def test_a_subset_is_seen_through(run):
    finding = train(run, data.DataLoader(data.Subset(rows(), [9, 22, 4, 5]), 4), torch.log)
    assert finding.samples == (22,)
    assert (
        "Sample: Row 1 of a batch of 4, which is index 22 of the dataset (Tensor).\n"
        in cli("diagnose", run, expect=1).stdout
    )


def test_an_iterable_dataset_has_rows_and_no_indices(run):
    stream = type("Stream", (data.IterableDataset,), {"__iter__": lambda _: iter(rows())})()
    finding = train(run, data.DataLoader(stream, 4), torch.log)
    assert (finding.samples, finding.details["batch"]["rows"]) == ((), [1, 2])


def test_another_collate_function_is_not_vouched_for(run):
    train(run, data.DataLoader(rows()[:, 1:], 4, collate_fn=torch.stack), torch.log)
    assert "if its collate function keeps the order" in " ".join(opscope.diagnose(run).text().split())


def time_first(samples):
    return torch.stack(samples, 1), torch.zeros(len(samples))


def without_first(samples):
    return torch.stack(samples[1:]), torch.zeros(len(samples) - 1)


@pytest.mark.parametrize(
    ("collate", "length", "samples"), [(time_first, 3, tuple(BAD)), (time_first, 4, ()), (without_first, 4, ())]
)
def test_an_axis_is_not_taken_for_the_batch_by_its_size_alone(run, collate, length, samples):
    loader = data.DataLoader(rows()[:, -length:], 4, collate_fn=collate)
    finding = train(run, (x for x, _ in loader), torch.log)
    assert (finding.op, finding.samples) == ("aten::log", samples)


def test_rows_that_numpy_has_reordered_are_not_guessed(run):
    def batches():
        for x in data.DataLoader(rows(), 4):
            x.numpy()[:] = x.numpy()[[1, 0, 3, 2]]
            yield x.log()

    finding = train(run, batches(), torch.tanh)
    assert finding.op == "aten::log" and "samples" not in finding.details


def test_a_batch_of_one_does_not_clear_the_other_samples(run):
    assert train(run, data.DataLoader(rows(), 1), torch.log).samples == (BAD[0],)
    assert "other samples may fare no better" in " ".join(opscope.diagnose(run).text().split())
