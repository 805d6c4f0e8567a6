"""The live log."""

import re

import pytest
import torch
from support import cli, this_line, write_script
from torch import nn

import opscope
from opscope import _core


@pytest.fixture
def log(capfd):
    yield lambda: capfd.readouterr().err
    assert not _core.is_recording()


def ops_in(text):
    return re.findall(r"^opscope: step \d+ \w+  aten::(\w+)", text, re.MULTILINE)


def test_each_level_adds_detail(log):
    x = torch.tensor([1.0, 4.0], requires_grad=True)
    details = ["aten::sqrt", "float32[2]", "1 to 4", "made node #", "[1, 2]"]
    for level in range(6):
        with opscope.vlog_guard(level):
            _, line = x.sqrt(), this_line()
        text = log()
        assert [detail in text for detail in details] == [index < level for index in range(5)], text
        assert (f"test_vlog.py:{line}" in text) == (level > 0)


def test_patterns_match_modules_ops_and_components(log):
    model = nn.Sequential(nn.Sequential(nn.Tanh(), nn.Sigmoid()), nn.ReLU())
    x = torch.ones(2, requires_grad=True)
    for levels, expected in [
        ({"0.*": 1, "opscope.backward": 0}, ["tanh", "sigmoid"]),
        ({"relu": 1}, ["relu"]),
        ({"opscope.forward": 1, "0.1": 0}, ["tanh", "relu", "sum", "ones_like"]),
        ({"TanhBackward0": 1}, ["tanh_backward"]),
    ]:
        with opscope.vlog_guard(levels):
            model(x).sum().backward()
        assert ops_in(log()) == expected


def test_guards_nest_and_restore_also_after_an_exception(log):
    x = torch.ones(2)
    with opscope.vlog_guard({"sin": 1}):
        with pytest.raises(ZeroDivisionError), opscope.vlog_guard({"sin": 0, "cos": 1}):
            x.sin().cos()
            raise ZeroDivisionError
        x.sin().cos()
    x.sin().cos()
    assert ops_in(log()) == ["cos", "sin"]


def test_a_level_stays_until_it_is_reset(log):
    opscope.set_vlog_level(1)
    opscope.set_vlog_level({"ones": 0})
    torch.ones(2).neg()
    opscope.set_vlog_level({"*": 0, "ones": None})
    torch.ones(2).neg()
    assert ops_in(log()) == ["neg"]


def test_the_backward_guard_logs_only_the_nodes_of_its_block(log):
    x = torch.ones(2, requires_grad=True).sin()
    with opscope.backward_vlog_guard(1):
        x = x.tanh()
    loss = x.sigmoid().sum()
    assert log() == ""
    loss.backward()
    text = log()
    assert (re.findall(r"node (\w+)", text), ops_in(text)) == (["TanhBackward0"], ["tanh_backward"])


@pytest.mark.parametrize(
    ("level", "error", "words"),
    [
        ("3", TypeError, "whole number"),
        (-1, ValueError, "0 or more"),
        ({3: 1}, TypeError, "is a string"),
        ({"opscope.bakward": 1}, opscope.Error, "did you mean 'opscope.backward'"),
    ],
)
def test_a_faulty_level_changes_nothing(log, level, error, words):
    with pytest.raises(error, match=words):
        opscope.set_vlog_level(level)
    torch.ones(1)
    assert log() == ""


def test_a_pattern_that_fitted_nothing_is_reported(log):
    with opscope.vlog_guard({"layer.3": 1}):
        torch.ones(1)
    assert "'layer.3' fitted no op" in log()


def test_run_takes_levels_and_keeps_standard_output_clean(run, tmp_path):
    script = write_script(tmp_path, "import torch\nprint(torch.ones(2).neg().tolist())")
    done = cli("run", "-o", run, "--vlog", "neg=2,opscope.recorder=1", script, warm=True)
    assert (done.stdout, ops_in(done.stderr)) == ("[-1.0, -1.0]\n", ["neg"])
    assert f"recording into {run}" in done.stderr
    assert "gives no log level" in cli("run", "--vlog", "neg", script, expect=2).stderr
