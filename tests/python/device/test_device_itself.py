"""What the other tests of this folder count on, of a GPU and of its stand-in."""

import threading

import pytest
import torch
from torch import nn


def test_a_copy_to_the_host_arrives_when_its_stream_gets_there(device):
    ones = torch.ones(100, device=device.name)
    landing = torch.zeros(100).pin_memory()
    (ones * 3).cpu()
    with device.held_back():
        landing.copy_(ones * 3, non_blocking=True)
        copied = torch.accelerator.current_stream().record_event()
        assert (landing.sum(), copied.query()) == (0, False)
    copied.synchronize()
    assert landing.sum() == 300


def test_a_copy_from_pinned_memory_reads_it_late(device):
    source, target = torch.zeros(100).pin_memory(), torch.empty(100, device=device.name)
    with device.held_back():
        target.copy_(source, non_blocking=True)
        source.fill_(2)
    assert target.sum().item() == 200


def test_a_stream_that_does_not_wait_reads_old_numbers(device):
    numbers, side = torch.empty(10, device=device.name).fill_(0), device.stream()
    with side:
        assert numbers.add(1).sum().item() == 10
    with device.held_back():
        numbers.fill_(1)
        with side:
            assert numbers.sum().item() == 0
    side.wait_stream(torch.accelerator.current_stream())
    with side:
        assert numbers.sum().item() == 10


def test_a_wait_for_a_held_stream_is_noticed(device):
    with pytest.raises(AssertionError, match="waited"), device.held_back(seconds=0.2):
        torch.ones(3, device=device.name).sum().item()


def test_a_freed_block_is_used_again(device):
    addresses = {torch.empty(999, device=device.name).data_ptr() for _ in range(3)}
    assert len(addresses) == 1


def test_backward_has_its_own_thread_and_the_hosts_results(device):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv1d(2, 3, 3), nn.BatchNorm1d(3), nn.GELU(), nn.Linear(6, 1)).double()
    batch = torch.randn(4, 2, 8).double()
    (expected,) = torch.autograd.grad(model(batch).square().sum(), model[0].weight)
    threads = []
    output = model.to(device.name)(batch.to(device.name))
    output.register_hook(lambda gradient: threads.append(threading.get_ident()))
    output.square().sum().backward()
    torch.testing.assert_close(model[0].weight.grad.cpu(), expected)
    assert len(threads) == 1 and threads != [threading.get_ident()]


def test_a_graph_runs_only_when_it_is_replayed(device):
    count = torch.zeros((), device=device.name)
    with device.capture(device.stream()) as graph:
        count += 1
    assert count.item() == 0
    graph.replay()
    graph.replay()
    assert count.item() == 2
