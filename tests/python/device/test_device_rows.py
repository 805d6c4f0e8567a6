"""Row sketches that are computed on a device."""

import contextlib

import pytest
import torch
from device_support import model_and_batches, train
from stored_rows import sketches_of, step_files, stored_rows
from torch import nn

import opscope


class Scaled(nn.Module):
    """Gives an activation with the numbers of its input."""

    def __init__(self, then=lambda result: result):
        super().__init__()
        self.register_buffer("one", torch.ones(1))
        self.then = then

    def forward(self, numbers):
        return self.then(numbers * self.one)


def assert_sketches(rows, tensor):
    expected = sketches_of(tensor)[: len(rows)]
    torch.testing.assert_close(rows, expected, rtol=0, atol=3e-6 * tensor.shape[-1] ** 0.5)


def test_training_has_the_rows_that_it_has_on_the_cpu(device, tmp_path):
    for place in ("cpu", device.name):
        model, batches = model_and_batches(place)
        with opscope.record(tmp_path / place):
            train(model, batches)
    assert len(stored_rows(tmp_path / "cpu")) == 12
    torch.testing.assert_close(stored_rows(tmp_path / device.name), stored_rows(tmp_path / "cpu"), rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "then"),
    [
        ((3, 5, 37), lambda x: x.double()),
        ((3, 5, 37), lambda x: x.half()),
        ((3, 5, 48), lambda x: x.bfloat16()),
        ((3, 5, 37), lambda x: x.to(torch.float8_e4m3fn)),
        ((3, 5, 37), lambda x: x.to(torch.float8_e5m2)),
        ((3, 5, 37), lambda x: x[1:, :, 3:30:2]),
        ((7, 5, 601, 4), lambda x: x[1:].permute(1, 0, 2, 3)),
        ((3, 20, 150_000), lambda x: x),
        (((1 << 20) + 21,), lambda x: x),
    ],
)
def test_types_strides_and_sizes(device, run, shape, then):
    model, numbers = Scaled(then).to(device.name), torch.randn(shape).to(device.name)
    with opscope.record(run):
        result = model(numbers)
    rows = stored_rows(run)[-1]
    assert len(rows) == min(result.numel() // result.shape[-1], 16384)
    assert_sketches(rows, result)


def test_a_nan_or_inf_shows_in_its_row_alone(device, run):
    numbers = torch.ones(3, 40)
    numbers[0, 39], numbers[2, 0] = torch.nan, torch.inf
    model, numbers = Scaled().to(device.name), numbers.to(device.name)
    with opscope.record(run):
        model(numbers)
    assert stored_rows(run)[0].isfinite().all(1).tolist() == [False, True, False]


def test_autocast_does_not_round_the_sums(device, run):
    model, numbers = Scaled().to(device.name), torch.randn(4, 1000).to(device.name)
    with opscope.record(run), torch.autocast(device.name, torch.bfloat16):
        model(numbers)
    assert_sketches(stored_rows(run)[0], numbers)


def test_a_device_that_is_far_behind_is_not_waited_for_and_loses_no_row(device, run):
    model, batches = Scaled().to(device.name), torch.randn(5, 7000, 20).to(device.name)
    with opscope.record(run):
        batches.neg()
        with device.held_back():
            for batch in batches:
                model(batch)
    for rows, batch in zip(stored_rows(run), batches, strict=True):
        assert_sketches(rows, batch)


def test_rows_land_in_the_file_of_their_value(device, run):
    model, numbers = Scaled().to(device.name), torch.randn(2, 20).to(device.name)
    with opscope.record(run, max_size="1MiB", row_steps=40):
        for _ in range(40):
            for _ in range(20):
                torch.ones(1)
            model(numbers)
            opscope.step()
    assert len(step_files(run)) > 1
    assert len(stored_rows(run)) == 40


def test_a_result_of_another_stream_is_not_read_at_the_return(device, run):
    numbers = torch.randn(300, 20).to(device.name)
    holding = contextlib.ExitStack()

    def negate_aside(result):
        with device.stream():
            holding.enter_context(device.held_back())
            return result.neg()

    model = Scaled(negate_aside).to(device.name)
    with opscope.record(run):
        numbers.neg()
        with holding:
            model(numbers)
        torch.accelerator.synchronize()
    assert_sketches(stored_rows(run)[-1], -numbers)


def test_a_capture_is_undisturbed_and_has_no_rows_of_unwritten_memory(device, run):
    if not device.shows_captures:
        pytest.skip("this torch cannot tell that a stream is capturing")
    model, numbers = Scaled().to(device.name), torch.randn(2, 20).to(device.name)
    with opscope.record(run):
        with device.capture(device.stream()) as graph:
            result = model(numbers)
        graph.replay()
    assert torch.equal(result, numbers)
    assert all(torch.allclose(rows, sketches_of(numbers)) for rows in stored_rows(run))


@pytest.mark.parametrize("way", ["norms", "off"])
def test_the_cheap_ways_keep_no_rows(device, run, monkeypatch, way):
    monkeypatch.setenv("OPSCOPE_DEVICE_DIGEST", way)
    with opscope.record(run):
        train(*model_and_batches(device.name))
    assert stored_rows(run) == []
