"""`opscope memory` on a device, against its allocator's own figures."""

import pytest
import torch
from device_support import model_and_batches, plain_loss, train
from support import cli, line_in, this_line

import opscope

MIB = 1 << 20


def memory_on(run, name):
    return next(found for found in opscope.memory(run).to_dict()["devices"] if found["device"].startswith(name))


def require_allocator_events(device):
    if not device.shows_allocations:
        pytest.skip("this torch has no events for a backend's allocator")


def test_every_backward_pass_of_a_step_counts_for_what_is_kept(device, tmp_path):
    for place in ("cpu", device.name):
        model, batches = model_and_batches(place)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        with opscope.record(tmp_path / place):
            for rows in (4, 16, 8):
                plain_loss(model, batches[0, :rows]).backward()
            optimizer.step()
    kept = memory_on(tmp_path / device.name, device.name)["kept_for_backward"]
    assert kept == memory_on(tmp_path / "cpu", "cpu")["kept_for_backward"]
    assert kept["1"] == kept["3"] == 16 * 32 * 4


@pytest.mark.parametrize("index", [0, 1])
def test_categories_are_those_on_the_cpu(index, device, tmp_path):
    if index >= torch.accelerator.device_count():
        pytest.skip("needs two devices")
    host, there = "cpu", f"{device.name}:{index}"
    # A GPU's libraries get their workspaces now.
    train(*model_and_batches(there))
    for place in (host, there):
        model, batches = model_and_batches(place)
        with opscope.record(tmp_path / place):
            train(model, batches.repeat(1, 64, 1))
    expected, found = (memory_on(tmp_path / place, place)["peak"]["categories"] for place in (host, there))
    for category in ("parameters", "activations"):
        assert found[category] == expected[category] > 0


def test_memory_that_no_op_shows_is_counted(device, run):
    require_allocator_events(device)
    with opscope.record(run):
        ones = torch.ones(MIB, dtype=torch.uint8, device=device.name)
        torch.UntypedStorage(5 * MIB, device=device.name)
        ones.neg()
    assert memory_on(run, device.name)["peak"]["bytes"] == 6 * MIB


def test_a_storage_that_shrinks_and_grows_keeps_its_name(device, run):
    layer = torch.nn.Linear(512, 512, bias=False, device=device.name)
    batch, storage = torch.ones(1, 512, device=device.name), layer.weight.untyped_storage()
    layer(batch)
    with opscope.record(run), torch.no_grad():
        for step in range(3):
            layer.weight.fill_(1)
            layer(batch).repeat(100 * (step + 1), 1)
            storage.resize_(0)
            torch.ones(MIB // 4, device=device.name)
            opscope.step()
            storage.resize_(MIB)
    peak = memory_on(run, device.name)["peak"]
    assert (peak["step"], peak["categories"]["parameters"]) == (2, MIB)
    assert peak["bytes"] < 2 * MIB


def test_a_caught_lack_of_memory_is_reported_with_the_size_asked_for(device, run):
    require_allocator_events(device)
    with opscope.record(run):
        ones = torch.ones(MIB // 4, device=device.name)
        with pytest.raises(torch.OutOfMemoryError):
            line = this_line() + 1
            ones.expand(MIB, -1).clone()
        ones.neg()
    (finding,) = opscope.memory(run).findings
    assert (finding.kind, finding.op, line_in(finding.details["stack"], __file__)) == (
        "out_of_memory",
        "aten::clone",
        line,
    )
    assert "It asked for 1 TiB with 1 MiB alive" in cli("memory", run, expect=1).stdout


def test_a_lack_of_memory_that_ends_the_program_is_reported_once_with_its_size(device, run):
    require_allocator_events(device)
    with pytest.raises(torch.OutOfMemoryError), opscope.record(run):
        torch.ones(99, dtype=torch.uint8, device=device.name).new_empty(MIB * MIB)
    (finding,) = opscope.memory(run).findings
    assert (finding.op, finding.details["requested_bytes"]) == ("aten::new_empty", MIB * MIB)


@pytest.mark.parametrize("is_on_host", [False, True])
def test_blocks_that_end_between_recorded_steps_do_not_add_up(is_on_host, device, run):
    place = "cpu" if is_on_host else device.name
    with opscope.record(run, every=4):
        for _ in range(3):
            block = torch.ones(MIB, dtype=torch.uint8, device=place)
            for step in range(4):
                block = block if step < 2 else None
                torch.ones(99, device=place)
                opscope.step()
    assert memory_on(run, place)["peak"]["bytes"] < 2 * MIB
