"""Row sketches of what a hidden kernel writes."""

import torch
from kernels_support import raw_pointers
from stored_rows import sketches_of, stored_rows
from torch import nn

import opscope


class AddInPlace(torch.autograd.Function):
    @staticmethod
    def forward(ctx, hidden, raw):
        with raw_pointers():
            hidden.data.add_(raw)
        return hidden


class AddIntoEmpty(torch.autograd.Function):
    @staticmethod
    def forward(ctx, hidden, raw):
        result = torch.empty_like(hidden)
        with raw_pointers():
            result.copy_(hidden + raw)
        return result


def test_a_kernels_results_have_rows_and_its_raw_inputs_none(place, run):
    model, raw = nn.Linear(20, 20).to(place), torch.randn(3, 20).to(place)
    with opscope.record(run), torch.no_grad():
        result = AddIntoEmpty.apply(AddInPlace.apply(model(raw), raw), raw)

    def is_stored(tensor):
        return any(torch.allclose(rows, sketches_of(tensor), atol=1e-5) for rows in stored_rows(run))

    assert [is_stored(tensor) for tensor in (result, result - raw, result - 2 * raw, raw)] == [True, True, True, False]
