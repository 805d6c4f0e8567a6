"""Graphs and stacks without a recording of the whole program, as Paddle gives them."""

import re
import subprocess
import sys
import tempfile

import pytest
import torch
from graphs_support import Stack, laid_out, texts_in
from support import this_line, write_script

import opscope
from opscope import _core


@pytest.fixture(autouse=True)
def leaves_nothing_behind(tmp_path_factory, monkeypatch):
    scratch = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    yield
    assert not _core.is_recording()
    assert list(scratch.glob("opscope-*")) == []


def dumped(folder, suffix, number=1):
    return folder / f"rank-0_{number:04}_{suffix}"


def test_backward_writes_both_graphs_and_the_stacks(tmp_path):
    weight = torch.ones(3, requires_grad=True)
    with opscope.collect_stacks():
        grown, line = weight.exp(), this_line()
        opscope.backward(grown.sum(), dump_backward_graph_path=tmp_path / "new")
    assert weight.grad.tolist() == grown.tolist()
    assert {"SumBackward0", "ExpBackward0"} <= set(texts_in(laid_out(dumped(tmp_path / "new", "backward_graph.dot"))))
    assert {"sum", "exp"} <= set(texts_in(laid_out(dumped(tmp_path / "new", "ref_forward_graph.dot"))))
    stacks = dumped(tmp_path / "new", "call_stack.log").read_text()
    assert re.search(rf'ExpBackward0.*\n(  .*\n)*  File "{__file__}", line {line},', stacks)


def test_missing_stacks_are_said_plainly_and_each_call_gets_its_own_files(tmp_path, capfd):
    model = Stack(1)
    for _ in range(2):
        opscope.backward(model(torch.ones(2, 4)).sum(), dump_backward_graph_path=tmp_path)
    assert "stacks were not being collected during their forward pass" in capfd.readouterr().err
    assert "not being collected" in dumped(tmp_path, "call_stack.log", 2).read_text()
    assert "head.weight" in dumped(tmp_path, "backward_graph.dot", 2).read_text()


def test_grad_returns_the_gradients(tmp_path):
    x = torch.full((2,), 3.0, requires_grad=True)
    (gradient,) = opscope.grad((x * x).sum(), x, dump_backward_graph_path=tmp_path)
    assert (gradient.tolist(), x.grad) == ([6, 6], None)
    assert "MulBackward0" in dumped(tmp_path, "backward_graph.dot").read_text()
    assert opscope.grad(x.sum(), x)[0].tolist() == [1, 1]


def test_a_pass_that_raises_is_dumped_too(tmp_path):
    with opscope.collect_stacks():
        grown = torch.ones(3, requires_grad=True).exp()
        grown += 1
        with pytest.raises(RuntimeError, match="inplace"):
            opscope.backward(grown.sum(), dump_backward_graph_path=tmp_path)
    assert "raised an exception" in dumped(tmp_path, "backward_graph.dot").read_text()


def test_a_file_is_no_folder(tmp_path):
    (tmp_path / "taken").write_text("mine")
    with pytest.raises(NotADirectoryError):
        opscope.backward(torch.ones(1, requires_grad=True), dump_backward_graph_path=tmp_path / "taken")


def test_the_backward_guard_dumps_its_block_and_the_neighbours(tmp_path):
    x = torch.zeros(2, requires_grad=True).sin().cos()
    with opscope.capture_backward_subgraph_guard(tmp_path, need_dump_grad_tensors=True):
        x = x.exp().neg()
    (x.tanh() * 0).sum().backward()
    names = {text for text in texts_in(laid_out(dumped(tmp_path, "backward_graph.dot"))) if "Backward0" in text}
    assert names == {"CosBackward0", "ExpBackward0", "NegBackward0", "TanhBackward0"}
    gradients = dumped(tmp_path, "grad_tensors.log").read_text()
    assert gradients.count("Variable:") == 2 and "data: [0.0, 0.0]" in gradients


def test_the_forward_guard_draws_its_block_alone(tmp_path):
    x = torch.ones(2).sin()
    with opscope.capture_forward_subgraph_guard(tmp_path / "block.dot"):
        x.exp().neg()
        x.abs()
    x.tanh()
    texts = set(texts_in(laid_out(tmp_path / "block.dot")))
    assert {"exp", "neg", "abs"} <= texts and not {"sin", "tanh"} & texts


def test_a_dump_inside_a_recording_leaves_that_whole(run, tmp_path):
    model = Stack(2)
    with opscope.record(run):
        opscope.backward(model(torch.ones(2, 4)).sum(), dump_backward_graph_path=tmp_path)
    assert [folder.name for folder in run.iterdir()] == ["rank-0"]
    assert "not being collected" not in dumped(tmp_path, "call_stack.log").read_text()
    assert "TanhBackward0" in opscope.graph(run, tmp_path / "step.dot", view="backward", fold=False).read_text()
    with pytest.raises(opscope.Error, match="no view 'back'"):
        opscope.graph(run, tmp_path / "step.dot", view="back")


def test_variables_turn_on_the_log_and_the_file_of_stacks(tmp_path, monkeypatch):
    source = """\
    import opscope, torch
    for _ in range(3):
        torch.ones(2, requires_grad=True).exp().sum().backward()
    """
    monkeypatch.setenv("OPSCOPE_NODE_STACKS", str(tmp_path / "stacks.log"))
    monkeypatch.setenv("OPSCOPE_VLOG", "exp=1")
    done = subprocess.run([sys.executable, write_script(tmp_path, source)], capture_output=True, text=True, check=True)
    assert len(re.findall(r"step \d forward  aten::exp  .*train.py:3", done.stderr)) == 3
    stacks = (tmp_path / "stacks.log").read_text()
    assert stacks.count("ExpBackward0:") == 1 and 'train.py", line 3' in stacks
