"""The checker's modes, and the count of ops by dtype."""

import math
import re

import pytest
import torch
from support import cli, this_line
from torch import nn

import opscope
from opscope import DebugMode, TensorCheckerConfig, _core


@pytest.fixture(autouse=True)
def leaves_nothing_running():
    yield
    assert not _core.is_recording()


def logged_ops(folder):
    return re.findall(r"op=(\w+),", (folder / "worker_cpu").read_text())


def compute(x):
    x.neg()
    x.mul(1e5)
    x.sub(1).log()


@pytest.mark.parametrize(
    ("mode", "lists", "expected"),
    [
        (DebugMode.CHECK_NAN_INF, {}, ["log"]),
        (DebugMode.CHECK_ALL_FOR_OVERFLOW, {}, ["mul", "log"]),
        (DebugMode.CHECK_ALL, {}, ["neg", "mul", "sub", "log"]),
        (DebugMode.CHECK_ALL, {"checked_op_list": ["neg", "log"], "skipped_op_list": ["log"]}, ["neg"]),
        (DebugMode.CHECK_ALL, {"skipped_op_list": ["all"]}, []),
    ],
)
def test_modes_and_lists_choose_what_is_logged(tmp_path, mode, lists, expected):
    x = torch.ones(2)
    with opscope.tensor_checker(TensorCheckerConfig(True, mode, tmp_path, **lists)):
        compute(x)
    assert logged_ops(tmp_path) == expected


def test_abort_raises_before_the_next_line():
    x, reached = torch.zeros(2), []
    with pytest.raises(opscope.NumericsError) as caught, opscope.tensor_checker(TensorCheckerConfig(True)):
        line = this_line() + 1
        x.log()
        reached.append(x.neg())
    assert reached == []
    assert "num_inf=2" in str(caught.value) and f"test_checker.py:{line}" in str(caught.value)


def test_abort_in_backward_names_the_forward_line_and_spares_the_weights():
    weight = torch.zeros(2, requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=1)
    with pytest.raises(opscope.NumericsError) as caught, opscope.tensor_checker(TensorCheckerConfig(True)):
        loss, line = weight.sqrt().sum(), this_line()
        loss.backward()
        optimizer.step()
    assert weight.tolist() == [0, 0]
    assert "SqrtBackward0" in str(caught.value) and f"test_checker.py:{line}" in str(caught.value)


@pytest.mark.parametrize("enables_each_step", [False, True])
def test_a_range_of_steps_may_start_above_0(tmp_path, enables_each_step):
    config = TensorCheckerConfig(True, DebugMode.CHECK_ALL, tmp_path, ["exp"], debug_step=[2, 4])
    weight = torch.ones(2, requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=0.1)
    for step in range(6):
        if enables_each_step or step == 0:
            opscope.enable_tensor_checker(config)
        weight.exp().sum().backward()
        optimizer.step()
        if enables_each_step or step == 5:
            opscope.disable_tensor_checker()
    assert re.findall(r"step=(\d+)", (tmp_path / "worker_cpu").read_text()) == ["2", "3"]


def test_its_logs_can_be_compared(tmp_path):
    x = torch.linspace(1, 2, 64)
    for name, factor in (("a", 2), ("b", 3)):
        with opscope.tensor_checker(TensorCheckerConfig(True, DebugMode.CHECK_ALL, tmp_path / name)):
            x.sin().mul(factor).cos()
    assert opscope.compare(tmp_path / "a", tmp_path / "b").findings[0].op == "mul"


@pytest.mark.parametrize(
    "options", [{"checked_op_list": "add"}, {"debug_step": [3, 3]}, {"debug_mode": 7}, {"stack_height_limit": -1}]
)
def test_a_faulty_config_is_refused(options):
    with pytest.raises(ValueError):
        TensorCheckerConfig(True, **options)


def test_check_numerics_gives_paddles_results(capfd):
    tensor = torch.tensor([0, 2, math.inf, math.nan, -1], dtype=torch.float16)
    counts, values = opscope.check_numerics(tensor, "probe", "x", DebugMode.CHECK_NAN_INF)
    assert (counts.tolist(), values.tolist()[:2]) == ([1, 1, 1], [math.inf, -1])
    assert "[ERROR] in [device=cpu, op=probe, tensor=x, dtype=fp16], numel=5, num_nan=1" in capfd.readouterr().err
    assert opscope.check_numerics(torch.tensor([1.0, 3.0]))[1].tolist() == [3, 1, 2]
    with pytest.raises(opscope.NumericsError, match="num_nan=1"):
        opscope.check_numerics(tensor)


class Root(nn.Module):
    @opscope.check_layer_numerics
    def forward(self, x):
        return x.sqrt()


def test_a_decorated_layer_is_checked_in_both_passes_and_nothing_else_is():
    with pytest.raises(opscope.NumericsError, match="op=sqrt"):
        Root()(-torch.ones(2))
    x = torch.zeros(2, requires_grad=True)
    Root()(x + 1).sum().backward()
    x.log()
    loss = Root()(x).sum()
    with pytest.raises(opscope.NumericsError, match="SqrtBackward0"):
        loss.backward()


def test_ops_are_counted_by_dtype_live_and_from_a_recording(run, capsys):
    x = torch.ones(4, 4)
    with opscope.record(run), opscope.collect_operator_stats() as live:
        with torch.autocast("cpu", torch.bfloat16):
            x.mm(x)
        x.mm(x).mm(x)
    assert live.calls["mm"] == {"float16": 0, "bfloat16": 1, "float32": 2, "other": 0}
    assert opscope.operator_stats(run).calls == live.calls
    assert cli("show", run, "--stats").stdout == capsys.readouterr().out
    opscope.enable_operator_stats_collection()
    x.long().neg()
    assert opscope.disable_operator_stats_collection().calls["neg"]["other"] == 1
    with pytest.raises(opscope.Error, match="no operator statistics"):
        opscope.disable_operator_stats_collection()
