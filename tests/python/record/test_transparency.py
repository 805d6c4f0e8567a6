"""Recording changes nothing that the program can see."""

import contextlib
import gc
import weakref

import pytest
import torch
from support import recorded_ops
from torch import nn
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

import opscope


def train(dtype=None, scaled=False, checkpointed=False, compiled=False, **optimizer_options):
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv1d(6, 6, 3, padding=1), nn.BatchNorm1d(6), nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    )
    forward = torch.compile(model, backend="aot_eager", fullgraph=True) if compiled else model
    optimizer = torch.optim.AdamW(model.parameters(), **optimizer_options)
    scaler = torch.amp.GradScaler("cpu", enabled=scaled)
    for _ in range(3):
        x = torch.randn(4, 6, 8)
        with torch.autocast("cpu", dtype, enabled=dtype is not None):
            y = checkpoint(forward, x, use_reentrant=False) if checkpointed else forward(x)
        scaler.scale((y.float() - x).square().mean()).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
    return [*model.state_dict().values(), torch.get_rng_state()]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dtype": torch.bfloat16, "foreach": True},
        {"dtype": torch.float16, "scaled": True, "fused": True},
        {"checkpointed": True},
        {"compiled": True},
    ],
    ids=str,
)
def test_no_bit_and_no_random_draw_changes(options, run):
    with opscope.record(run):
        recorded = train(**options)
    for ours, theirs in zip(recorded, train(**options), strict=True):
        assert ours.numpy().tobytes() == theirs.numpy().tobytes()
    diagnosis = opscope.diagnose(run)
    assert (diagnosis.findings, diagnosis.warnings, diagnosis.to_dict()["steps"]) == ([], [], 3)


def test_compilation_sees_the_same_graphs(run):
    def graphs(context):
        torch.compiler.reset()
        found = []
        model = nn.Linear(2, 2)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

        @torch.compile(backend=lambda graph, _: found.append(len(graph.graph.nodes)) or graph.forward)
        def step(x):
            model(x).sum().backward()
            optimizer.step()

        with context:
            for _ in range(3):
                step(torch.ones(2))
        return found

    assert graphs(opscope.record(run)) == graphs(contextlib.nullcontext())


def test_per_sample_gradients_are_unchanged(run):
    x = torch.randn(5, 3)
    gradients = torch.vmap(torch.func.grad(lambda row: row.sin().sum()))
    with opscope.record(run):
        recorded = gradients(x)
    assert torch.equal(recorded, gradients(x))
    assert recorded_ops(run, "--op", "cos")[0]["outputs"][0]["statistics"]["count"] == 15


def test_tensors_and_modules_die_when_they_would(run):
    gc.disable()
    try:
        with opscope.record(run):
            model = nn.Linear(4, 4)
            optimizer = torch.optim.Adam(model.parameters())
            output = model(torch.ones(4))
            output.sum().backward()
            optimizer.step()
            storages = [StorageWeakRef(tensor.untyped_storage()) for tensor in (output, model.weight.grad)]
            objects = [weakref.ref(thing) for thing in (model, output, optimizer)]
            del model, output, optimizer
            assert [reference() for reference in objects] == [None] * 3
            assert all(storage.expired() for storage in storages)
    finally:
        gc.enable()


def test_a_gradient_is_still_taken_over_without_a_copy(run):
    x = torch.ones(4, requires_grad=True)
    addresses = []
    x.register_hook(lambda gradient: addresses.append(gradient.data_ptr()))
    with opscope.record(run):
        x.sin().sum().backward()
    assert addresses == [x.grad.data_ptr()]


def test_a_deep_graph_is_still_freed_without_recursion(run):
    with opscope.record(run, steps=1):
        x = weight = torch.ones(1, requires_grad=True)
        for _ in range(200_000):
            x = x.neg()
        x.backward()
        del x
    assert weight.grad.item() == 1


def test_tensors_can_still_be_swapped(run):
    with opscope.record(run):
        model = nn.Linear(2, 2)
        model(torch.ones(2)).sum().backward()
        replacement = nn.Parameter(torch.zeros(2, 2))
        torch.utils.swap_tensors(model.weight, replacement)
    assert not model.weight.any()


def test_forked_loader_workers_are_left_alone(run):
    data = TensorDataset(torch.arange(8.0))
    with opscope.record(run):
        total = sum(batch.sum() for (batch,) in DataLoader(data, batch_size=2, num_workers=2))
    assert total == 28
    assert [folder.name for folder in run.iterdir()] == ["rank-0"]
    assert not recorded_ops(run, "--op", "stack")
    assert not opscope.diagnose(run).warnings


def test_the_profiler_sees_the_same_ops(run):
    def profiled():
        with torch.profiler.profile() as profile:
            torch.ones(2, 2).mul(2).t().sum()
        return [event.name for event in profile.events()]

    with opscope.record(run):
        names = profiled()
    assert names == profiled()


def test_all_hooks_are_removed_afterwards(run):
    def hooks():
        from torch.optim.optimizer import _global_optimizer_post_hooks

        functions = dict(vars(torch.autograd.function.BackwardCFunction))
        return functions, torch.amp.GradScaler.update, len(_global_optimizer_post_hooks)

    before = hooks()
    with opscope.record(run):
        assert hooks() != before
    assert hooks() == before
