"""A recording on a device says what one on the CPU says, and does not hold the program up."""

import math
import threading

import pytest
import torch
from device_support import maxima, model_and_batches, plain_loss, summaries, train
from support import line_in, recorded_ops, this_line
from torch.utils.checkpoint import checkpoint

import opscope


def reentrant_checkpoint(model, batch):
    return checkpoint(model[1:], model[0](batch), use_reentrant=True, preserve_rng_state=False).square().mean()


def plain_checkpoint(model, batch):
    return checkpoint(model, batch, use_reentrant=False, preserve_rng_state=False).square().mean()


def gradient_penalty(model, batch):
    (slope,) = torch.autograd.grad(plain_loss(model, batch), model[0].weight, create_graph=True)
    return slope.square().sum() + plain_loss(model, batch)


def writes_through_views(model, batch):
    hidden = model[0](batch)
    hidden[:, ::2].mul_(2)
    hidden.t()[3:5].zero_()
    return model[1:](hidden).square().mean()


def outline(op):
    return op["op"], op["step"], op["phase"], op["module"], line_in(op["stack"], __file__)


@pytest.mark.parametrize(
    "loss_of", [plain_loss, reentrant_checkpoint, plain_checkpoint, gradient_penalty, writes_through_views]
)
def test_ops_statistics_and_summaries_are_those_on_the_cpu(loss_of, device, tmp_path):
    host, there = (tmp_path / place for place in ("cpu", device.name))
    for run in (host, there):
        model, batches = model_and_batches(run.name)
        with opscope.record(run):
            train(model, batches, loss_of)
    assert list(map(outline, recorded_ops(there))) == list(map(outline, recorded_ops(host)))
    comparison = opscope.compare(host, there)
    assert comparison.verdict in ("identical", "within_rounding") and not comparison.warnings, comparison
    for key in ("loss", "gradient_norm"):
        assert [step[key] for step in summaries(there)] == pytest.approx([step[key] for step in summaries(host)], 1e-4)
    updates = [[step["update_norm"] for step in summaries(run)] for run in (host, there)]
    assert all(updates[0]) and updates[1] == pytest.approx(updates[0], 1e-3)


def test_recording_changes_no_result(device, run):
    plain, recorded = model_and_batches(device.name), model_and_batches(device.name)
    train(*plain, foreach=True)
    with opscope.record(run):
        train(*recorded, foreach=True)
    torch.testing.assert_close(recorded[0].state_dict(), plain[0].state_dict(), rtol=0, atol=0)


def test_a_training_step_never_waits_for_the_device(device, run):
    model, batches = model_and_batches(device.name, 4)
    with opscope.record(run):
        train(model, batches[:2])
        with device.held_back():
            train(model, batches[2:])
    assert [step["loss"] > 0 for step in summaries(run)] == [True] * 4


def test_a_block_that_is_used_again_at_once_has_each_of_its_values(device, run):
    ones = torch.ones(1000, device=device.name)
    with opscope.record(run):
        for factor in range(600):
            ones.mul(factor)
    assert maxima(run, "mul") == list(range(600))


def test_threads_with_streams_of_their_own(device, run):
    def count(first):
        with device.stream():
            number = torch.full((50,), first, device=device.name)
            for _ in range(100):
                number = number + 1

    threads = [threading.Thread(target=count, args=(100.0 * index,)) for index in range(3)]
    with opscope.record(run):
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert sorted(maxima(run, "add")) == list(range(1, 301))


def test_a_nan_stops_the_program_though_its_digest_comes_late(device, run):
    model, batches = model_and_batches(device.name, 20)
    offsets = iter([0, 0, 100, *[0] * 17])
    line = this_line() + 3

    def rooted(model, batch):
        loss = (plain_loss(model, batch) - next(offsets)).sqrt()
        assert not math.isinf(loss.item())
        return loss

    with pytest.raises(opscope.NonFiniteError), opscope.record(run, stop_on_nan=True):
        train(model, batches, rooted)
    (finding,) = opscope.diagnose(run).findings
    assert (finding.step, finding.op, line_in(finding.details["stack"], __file__)) == (2, "aten::sqrt", line)
