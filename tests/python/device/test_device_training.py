"""Training loops as large jobs write them: Megatron's backward, callbacks on autograd's threads, and CUDA graphs."""

import contextlib
import types

import pytest
import torch
from device_support import model_and_batches, plain_loss, summaries, train
from support import cli, recorded_ops, this_line
from torch.autograd import Variable

import opscope


def keep_gradients_in_one_buffer(model):
    """As Megatron-LM's DistributedDataParallel does. Returns the buffer, and what must be kept alive."""
    parameters = list(model.parameters())
    buffer = parameters[0].new_zeros(sum(parameter.numel() for parameter in parameters))
    nodes = []
    for parameter, part in zip(parameters, buffer.split([one.numel() for one in parameters]), strict=True):
        parameter.main_grad = part.view_as(parameter)

        def move(*_, parameter=parameter):
            parameter.main_grad.add_(parameter.grad.data)
            parameter.grad = None

        nodes.append(parameter.expand_as(parameter).grad_fn.next_functions[0][0])
        nodes[-1].register_hook(move)
    return buffer, nodes


def run_engine(output, seed):
    Variable._execution_engine.run_backward(
        tensors=(output,),
        grad_tensors=(seed,),
        keep_graph=False,
        create_graph=False,
        inputs=(),
        allow_unreachable=True,
        accumulate_grad=True,
    )


def train_as_megatron(model, batches, loss_of=plain_loss):
    buffer, _nodes = keep_gradients_in_one_buffer(model)
    masters = [parameter.detach().clone().requires_grad_() for parameter in model.parameters()]
    optimizer = torch.optim.SGD(masters, lr=0.1)
    for batch in batches:
        buffer.zero_()
        loss = loss_of(model, batch)
        run_engine(loss, torch.ones_like(loss))
        for master, parameter in zip(masters, model.parameters(), strict=True):
            master.grad = parameter.main_grad.clone()
        optimizer.step()
        for master, parameter in zip(masters, model.parameters(), strict=True):
            parameter.data.copy_(master.data)


def figures(run):
    return [figure for step in summaries(run) for figure in (step["loss"], step["gradient_norm"])]


def test_megatrons_backward_has_its_losses_and_gradients(device, tmp_path):
    for name, loop in (("plain", train), ("megatron", train_as_megatron)):
        model, batches = model_and_batches(device.name)
        with opscope.record(tmp_path / name):
            loop(model, batches)
    assert len(figures(tmp_path / "plain")) == 6
    assert figures(tmp_path / "megatron") == pytest.approx(figures(tmp_path / "plain"), rel=1e-4)
    assert not opscope.diagnose(tmp_path / "megatron").findings


def test_a_nan_in_main_grad_is_found(device, run):
    model, batches = model_and_batches(device.name)
    with opscope.record(run):
        train_as_megatron(model, batches, lambda model, batch: (model(batch) * 0).sqrt().mean())
    (finding,) = opscope.diagnose(run).findings
    assert (finding.phase, finding.step, finding.cause) == ("backward", 0, "singular_gradient")


def test_a_stages_freed_output_is_no_loss(device, run):
    model, batches = model_and_batches(device.name)
    with opscope.record(run):
        output = model(batches[0])
        seed = torch.ones_like(output)
        output.data = output.new_full((1,), torch.nan)
        run_engine(output, seed)
    assert not opscope.diagnose(run).findings
    assert summaries(run)[0]["loss"] is None


def test_a_callback_at_the_end_of_backward_is_of_backward(device, run):
    model, batches = model_and_batches(device.name)

    def average():
        for parameter in model.parameters():
            parameter.grad.div_(2)

    with opscope.record(run):
        output = model(batches[0])
        output.register_hook(lambda _: Variable._execution_engine.queue_callback(average))
        output.square().mean().backward()
        torch.nn.utils.clip_grad_value_(model.parameters(), 1.0, foreach=False)
    backward_line = this_line() - 2
    divisions = recorded_ops(run, "--op", "div_")
    assert [op["phase"] for op in divisions] == ["backward"] * 6
    assert backward_line in [frame["line"] for frame in divisions[0]["stack"] if frame["file"] == __file__]
    assert {op["phase"] for op in recorded_ops(run, "--op", "clamp_")} == {"optimizer"}


@pytest.fixture
def capture(device, monkeypatch):
    """Gives a context manager for a stream, whose graph goes through the methods of torch.cuda.CUDAGraph."""
    if device is None or device.name == "cuda":
        return device and device.capture
    methods = torch.cuda.CUDAGraph
    monkeypatch.setattr(methods, "capture_begin", lambda graph: None)
    monkeypatch.setattr(methods, "capture_end", lambda graph: None)
    monkeypatch.setattr(methods, "replay", lambda graph: graph.inner.replay())

    class Graph(types.SimpleNamespace):
        def replay(self):
            methods.replay(self)

    @contextlib.contextmanager
    def capture_on(stream):
        with device.capture(stream) as inner:
            graph = Graph(inner=inner)
            methods.capture_begin(graph)
            yield graph
            methods.capture_end(graph)

    return capture_on


def train_with_graph(device, capture, run, whole=False, spoil=lambda batch: batch, early=False, **options):
    """Step 0 is eager, as the warm-up. The graph has forward and backward, and with `whole` the update too."""
    model, batches = model_and_batches(device.name, count=4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, foreach=False)
    stream, batch = device.stream(), batches[0].clone()
    with contextlib.ExitStack() as stack:
        stack.enter_context(stream)
        if not early:
            stack.enter_context(opscope.record(run, **options))
        plain_loss(model, batch.sqrt().nan_to_num()).backward()
        optimizer.step()
        optimizer.zero_grad()
        with capture(stream) as graph:
            loss = plain_loss(model, batch.sqrt())
            loss.backward()
            if whole:
                optimizer.step()
        if early:
            stack.enter_context(opscope.record(run))
        losses = []
        for step in range(1, 4):
            batch.copy_(spoil(batches[step].abs()) if step == 2 else batches[step].abs())
            graph.replay()
            if not whole:
                optimizer.step()
            losses.append(loss.item())
    return losses


REPLAY_LINE = this_line() - 7


@pytest.mark.parametrize("whole", [False, True])
def test_a_replay_is_one_op_with_its_loss_and_gradients(whole, device, capture, run):
    losses = train_with_graph(device, capture, run, whole)
    assert [step["loss"] for step in summaries(run)][1:] == pytest.approx(losses)
    assert all(step["gradient_norm"] > 0 for step in summaries(run))
    assert [op["step"] for op in recorded_ops(run, "--op", "graph_replay")] == [1, 2, 3]
    diagnosis = opscope.diagnose(run)
    (warning,) = diagnosis.warnings
    assert not diagnosis.findings and diagnosis.to_dict()["partial"]
    assert "ran within 3 replays of a CUDA graph" in warning


def test_a_nan_is_traced_to_a_replay_or_through_it(device, capture, tmp_path):
    train_with_graph(device, capture, tmp_path / "inside", spoil=torch.neg)
    (finding,) = opscope.diagnose(tmp_path / "inside").findings
    assert (finding.op, finding.cause, finding.step) == ("cuda::graph_replay", "graph_replay", 2)
    assert REPLAY_LINE in [frame["line"] for frame in finding.details["stack"] if frame["file"] == __file__]
    train_with_graph(device, capture, tmp_path / "before", spoil=lambda batch: (-batch).log())
    assert [finding.op for finding in opscope.diagnose(tmp_path / "before").findings] == ["aten::log"]


def test_a_graph_that_is_captured_in_a_skipped_step_is_known(device, capture, run):
    train_with_graph(device, capture, run, spoil=torch.neg, steps="2:3")
    assert [(finding.op, finding.step) for finding in opscope.diagnose(run).findings] == [("cuda::graph_replay", 2)]


def test_runs_with_graphs_are_compared(device, capture, tmp_path):
    train_with_graph(device, capture, tmp_path / "a")
    train_with_graph(device, capture, tmp_path / "b")
    train_with_graph(device, capture, tmp_path / "other", spoil=lambda batch: batch * 2)
    assert "CUDA graph" in cli("compare", tmp_path / "a", tmp_path / "b").stdout
    assert [finding.step for finding in opscope.compare(tmp_path / "a", tmp_path / "other").findings] == [2]


def test_a_graph_from_before_the_recording_gives_no_all_clear(device, capture, tmp_path):
    train_with_graph(device, capture, tmp_path / "healthy", early=True)
    assert "captured before the recording began" in cli("diagnose", tmp_path / "healthy", expect=2).stdout
    train_with_graph(device, capture, tmp_path / "nan", early=True, spoil=torch.neg)
    assert [finding.cause for finding in opscope.diagnose(tmp_path / "nan").findings] == ["graph_replay"]
