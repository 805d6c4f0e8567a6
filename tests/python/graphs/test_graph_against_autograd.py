"""Holds the backward graph against autograd's own, from a run that opscope has no part in."""

import math
import re

import pytest
import torch
from graphs_support import EXACT, Checkpointed, Custom, Recurrent, Residual, Tied, llama, named
from support import graph_of
from torch import nn

import opscope

FRAME = re.compile(r'File "(.*)", line (\d+)')


def transformer():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=False), torch.randn(2, 5, 8)


def resnet():
    stem = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 3)
    return nn.Sequential(*stem, Residual(4, 1), Residual(4, 2), Residual(8, 1), *head), torch.randn(2, 3, 18, 18)


MODELS = {
    "transformer": transformer,
    "llama": lambda: (llama(2), torch.randint(32, (2, 5))),
    "resnet": resnet,
    "lstm": lambda: (Recurrent(), torch.randn(5, 2, 4)),
    "shared_weights": lambda: (Tied(), torch.randint(11, (3,))),
    "custom_function": lambda: (Custom(), torch.randn(3, 8)),
    "checkpoint": lambda: (Checkpointed(2), torch.randn(3, 4)),
}


def compute_loss(model, batch):
    output = model(batch)
    return getattr(output, "logits", output).square().mean()


def build(name):
    torch.manual_seed(0)
    return MODELS[name]()


def walk(root):
    found, pending = {root}, [root]
    while pending:
        for successor, _ in pending.pop().next_functions:
            if successor is not None and successor not in found:
                found.add(successor)
                pending.append(successor)
    return found


def run_unrecorded(name):
    """Return the root, the norm of the gradient that each node got, and the parameters' names."""
    model, batch = build(name)
    with torch.autograd.detect_anomaly(check_nan=False):
        loss = compute_loss(model, batch)
    norms = {}
    for node in walk(loss.grad_fn):

        def note(gradients, node=node):
            norms[node] = math.hypot(*(part.double().norm().item() for part in gradients if part is not None))

        node.register_prehook(note)
    loss.backward(retain_graph=True)
    return loss.grad_fn, norms, {id(parameter): name for name, parameter in model.named_parameters()}


def from_compute_loss(lines):
    """Given frames from the outermost in, keep those that both runs share."""
    first = max(index for index, (file, _) in enumerate(lines) if file == __file__)
    return lines[first:]


@pytest.mark.filterwarnings("ignore:Anomaly")
@pytest.mark.parametrize("name", MODELS)
def test_the_backward_graph_is_autograds_own(name, run):
    root, norms, parameter_names = run_unrecorded(name)
    model, batch = build(name)
    with opscope.record(run):
        compute_loss(model, batch).backward()
    graph = graph_of(run, "--backward", *EXACT)
    nodes = {node["id"]: node for node in graph["nodes"]}
    (loss,) = (node for node in graph["nodes"] if node["loss"])

    pairs, pending, without_norm = {root: loss["id"]}, [root], []
    while pending:
        theirs = pending.pop()
        ours = nodes[pairs[theirs]]
        if hasattr(theirs, "variable"):
            assert (ours["kind"], ours["name"]) == ("parameter", parameter_names[id(theirs.variable)])
        else:
            assert ours["name"] == theirs.name().removeprefix("torch::autograd::")
            their_lines = [(match[1], int(match[2])) for match in map(FRAME.search, theirs.metadata["traceback_"])]
            our_lines = [(frame["file"], frame["line"]) for frame in reversed(ours["stack"])]
            assert from_compute_loss(our_lines) == from_compute_loss(their_lines), ours["id"]
        if ours["gradient"] is None:
            without_norm.append(ours["id"])
        else:
            assert ours["gradient"]["max_l2"] == pytest.approx(norms[theirs], rel=1e-4, abs=1e-12), ours["id"]

        our_edges = [edge for edge in graph["edges"] if edge["from"] == ours["id"]]
        their_edges = [edge for edge in theirs.next_functions if edge[0] is not None]
        for edge, (successor, number) in zip(our_edges, their_edges, strict=True):
            expected = successor._input_metadata[number]
            assert (f"torch.{edge['dtype']}", edge["shape"]) == (str(expected.dtype), list(expected.shape)), edge
            if successor not in pairs:
                pending.append(successor)
            assert pairs.setdefault(successor, edge["to"]) == edge["to"]
    assert sorted(pairs.values()) == sorted(nodes)
    assert without_norm == []


def test_a_reentrant_checkpoint_shows_its_nested_pass(run):
    model, batch = build("checkpoint")
    plain = [node.name() for node in walk(compute_loss(model, batch).grad_fn) if not hasattr(node, "variable")]
    model.reentrant = True
    with opscope.record(run):
        compute_loss(model, batch).backward()
    graph = graph_of(run, "--backward", *EXACT)
    ours = [node["name"] for node in graph["nodes"] if node["kind"] == "op"]
    assert sorted(ours) == sorted(plain + ["CheckpointFunctionBackward"] * 2)
    nested = {(edge["from"], edge["to"]) for edge in graph["edges"] if edge["nested"]}
    checkpoints = [node["id"] for node in named(graph, "CheckpointFunctionBackward")]
    assert nested == set(zip(checkpoints, ["layers.0/AddBackward0", "layers.1/AddBackward0"], strict=True))
    for name, parameter in model.named_parameters():
        assert named(graph, name)[0]["gradient"]["max_l2"] == pytest.approx(parameter.grad.norm().item(), rel=1e-4)
