"""What a recording holds."""

import threading

import pytest
import torch
import torch.nn.functional as F
from support import line_in, recorded_ops, this_line
from torch import nn
from torch.utils.checkpoint import checkpoint

import opscope


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)

    def forward(self, x):
        return nn.Tanh()(self.linear(x))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([Block(), Block()])

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return x.square().mean()


def only(ops, name):
    (op,) = (op for op in ops if op["op"] == f"aten::{name}")
    return op


def train(model, steps, optimizer=None):
    optimizer = optimizer or torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(steps):
        model(torch.randn(2, 4)).backward()
        optimizer.step()
        optimizer.zero_grad()


def test_an_op_has_its_arguments_line_and_statistics(run):
    x = torch.tensor([[1.0, -2.0, 0.0], [float("inf"), float("nan"), 4.0]])
    with opscope.record(run):
        line = (torch.add(x, x, alpha=2), this_line())[1]
    (op,) = recorded_ops(run)
    assert (op["op"], op["arguments"], op["phase"], op["step"]) == ("aten::add.Tensor", {"alpha": 2}, "forward", 0)
    assert op["stack"][0]["line"] == line
    assert "torch.add(x, x, alpha=2)" in op["stack"][0]["source"]
    (result,) = op["outputs"]
    assert (result["dtype"], result["shape"]) == ("float32", [2, 3])
    expected = {"count": 6, "nan": 1, "pos_inf": 1, "neg_inf": 0, "zero": 1, "min": -6, "max": 12, "mean": 2.25}
    assert result["statistics"] == pytest.approx({**expected, "l2": 189**0.5})


@pytest.mark.parametrize(
    "dtype",
    [torch.float64, torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2, torch.int8, torch.uint16],
)
def test_a_strided_input_is_digested_as_it_is_read(dtype, run):
    x = torch.arange(60).remainder(8).reshape(3, 4, 5).to(dtype)
    with opscope.record(run):
        seen = x.permute(2, 0, 1)[1:, :, ::2].to(torch.float64, copy=True)
    statistics = only(recorded_ops(run), "_to_copy")["inputs"][0]["statistics"]
    assert statistics["count"] == seen.numel()
    assert statistics["zero"] == (seen == 0).sum()
    assert statistics["l2"] == pytest.approx(seen.norm().item())


def test_edges_pass_through_views_and_in_place_writes(run):
    with opscope.record(run):
        x = torch.zeros(4, 4)
        x[:, 0].add_(1)
        torch.ones(4, out=x[:, 3])
        x[:, 1].sum()
        x.t().exp()
    ops = recorded_ops(run)
    zeros, add, ones = (only(ops, name)["op_id"] for name in ("zeros", "add_.Tensor", "ones.out"))
    assert only(ops, "sum")["inputs"][0]["producers"] == [zeros]
    assert only(ops, "exp")["inputs"][0]["producers"] == [ones, add, zeros]
    assert only(ops, "exp")["inputs"][0]["statistics"]["mean"] == 0.5


@pytest.mark.parametrize(("option", "name"), [("foreach", "_foreach_addcdiv_"), ("fused", "_fused_adamw_")])
def test_list_optimizers_show_each_parameter_after_its_update(option, name, run):
    model = Net()
    with opscope.record(run):
        train(model, 2, torch.optim.AdamW(model.parameters(), **{option: True}))
    (update,) = recorded_ops(run, "--op", name, "--steps", "1")
    assert update["phase"] == "optimizer"
    written = {tensor["name"]: tensor["statistics"]["l2"] for tensor in update["outputs"]}
    for path, parameter in model.named_parameters():
        assert written[path] == pytest.approx(parameter.norm().item())


def test_autocast_shows_the_casts_and_the_op_that_ran(run):
    a = torch.ones(2, 2)
    with opscope.record(run), torch.autocast("cpu", torch.bfloat16):
        a @ a
    ops = recorded_ops(run)
    assert [op["op"] for op in ops] == ["aten::_to_copy", "aten::_to_copy", "aten::mm"]
    assert {tensor["dtype"] for tensor in ops[-1]["inputs"]} == {"bfloat16"}


@pytest.mark.parametrize("call", [lambda model, x: model(x), lambda model, x: model.forward(x)])
def test_modules_have_their_registered_paths(call, run):
    model = Net()
    with opscope.record(run):
        call(model, torch.ones(2, 4)).backward()
    assert [op["module"] for op in recorded_ops(run, "--op", "addmm")] == ["blocks.0.linear", "blocks.1.linear"]
    assert [op["module"] for op in recorded_ops(run, "--op", "tanh*")] == [f"blocks.{i}.Tanh" for i in (0, 1, 1, 0)]


@pytest.mark.parametrize("take_gil", [False, True])
def test_a_backward_op_stands_on_its_forward_line(take_gil, run, monkeypatch):
    if take_gil:
        monkeypatch.setenv("OPSCOPE_TAKE_GIL", "1")

    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, gradient):
            return gradient.neg()

    inside = this_line() - 2
    x = torch.ones(2, requires_grad=True)
    with opscope.record(run):
        y = Block().linear(x.sin().repeat(2))
        z = Double.apply(y)
        z.sum().backward()
    ops = recorded_ops(run, "--phase", "backward")
    lines = [frame["line"] for frame in only(ops, "neg")["stack"] if frame["file"] == __file__]
    assert lines == [inside, inside + 6]
    assert (only(ops, "cos")["node"], line_in(only(ops, "cos")["stack"], __file__)) == ("SinBackward0", inside + 5)
    assert {op["module"] for op in ops if op["node"] == "AddmmBackward0"} == {"Linear"}


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_is_one_step_with_its_recomputation_in_backward(reentrant, run):
    block = Block()
    with opscope.record(run):
        checkpoint(block, torch.ones(2, 4, requires_grad=True), use_reentrant=reentrant).sum().backward()
    ops = recorded_ops(run)
    products = [(op["phase"], op["module"]) for op in ops if op["op"] == "aten::addmm"]
    assert products == [("forward", "linear"), ("backward", "linear")]
    assert {op["step"] for op in ops} == {0}


def test_double_backward_leads_to_the_first_forward_line(run):
    x = torch.ones(2, requires_grad=True)
    with opscope.record(run):
        y, line = x.sin(), this_line()
        (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        slope.sum().backward()
    second = [op for op in recorded_ops(run) if op["node"] == "CosBackward0"]
    assert {(line_in(op["stack"], __file__), op["step"]) for op in second} == {(line, 0)}


def test_a_library_op_is_recorded_with_its_inner_ops(run):
    @torch.library.custom_op("opscope_test::triple", mutates_args=())
    def triple(x: torch.Tensor) -> torch.Tensor:
        return x * 3

    x = torch.ones(2)
    with opscope.record(run):
        triple(x)
    assert [op["op"] for op in recorded_ops(run)] == ["aten::mul.Tensor", "opscope_test::triple"]


def test_a_shared_module_goes_by_the_layer_that_calls_it(run):
    shared = nn.Sequential(nn.Tanh())
    model = nn.Sequential(*(nn.Sequential(nn.Linear(2, 2), shared) for _ in range(3)))
    with opscope.record(run):
        model(torch.ones(2))
    assert [op["module"] for op in recorded_ops(run, "--op", "tanh")] == ["0.1.0", "1.1.0", "2.1.0"]


def test_threads_keep_their_own_stacks(run):
    def work(name):
        x = torch.ones(8, requires_grad=True)
        for _ in range(200):
            getattr(x, name)().sum().backward()

    threads = [threading.Thread(target=work, args=(name,)) for name in ("exp", "tanh", "sigmoid")]
    with opscope.record(run):
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    ops = recorded_ops(run, "--op", "exp", "--op", "tanh", "--op", "sigmoid")
    assert len(ops) == 600
    assert len({(op["op"], op["thread"]) for op in ops}) == len({op["thread"] for op in ops}) == 3
    assert {op["stack"][0]["function"] for op in ops} == {"work"}


def fake_tensor():
    return torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True).from_tensor(torch.eye(3))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("make", "special", "count", "verdict"),
    [
        (lambda: torch.eye(3).to_sparse(), "sparse", 3, "clear"),
        (lambda: torch.eye(3).to_sparse_csr(), "sparse", 3, "clear"),
        (lambda: torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]), "nested", 5, "clear"),
        (lambda: torch.quantize_per_tensor(torch.eye(3), 0.1, 0, torch.qint8), "quantized", None, "clear"),
        (lambda: torch.eye(3).to_mkldnn(), "opaque", None, "inconclusive"),
        (lambda: torch.eye(3, device="meta"), None, None, "inconclusive"),
        (fake_tensor, "fake", None, "inconclusive"),
    ],
)
def test_tensors_without_plain_memory_are_digested_where_they_have_values(make, special, count, verdict, run):
    x = make()
    with opscope.record(run):
        x.clone()
    (tensor,) = recorded_ops(run, "--op", "clone")[-1]["outputs"]
    assert (tensor["special"], tensor["statistics"] and tensor["statistics"]["count"]) == (special, count)
    diagnosis = opscope.diagnose(run)
    assert (diagnosis.verdict, bool(diagnosis.warnings)) == (verdict, verdict != "clear")


def test_an_op_that_raises_is_marked(run):
    a, b = torch.ones(2), torch.ones(3)
    with opscope.record(run):
        with pytest.raises(RuntimeError, match="must match"):
            a + b
        a + a
    assert [(op["threw"], len(op["outputs"])) for op in recorded_ops(run)] == [(True, 0), (False, 1)]


class TestSteps:
    @staticmethod
    def steps_of(run, op):
        return [op["step"] for op in recorded_ops(run, "--op", op)]

    def test_accumulated_batches_are_one_step(self, run):
        model = Net()
        with opscope.record(run):
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            for batch in range(6):
                model(torch.randn(2, 4)).backward()
                if batch % 3 == 2:
                    optimizer.step()
        assert self.steps_of(run, "randn") == [0, 0, 0, 1, 1, 1]

    def test_a_step_that_the_scaler_skips_still_ends(self, run):
        model, scaler = Net(), torch.amp.GradScaler("cpu", init_scale=2.0**40)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        with opscope.record(run):
            for _ in range(3):
                with torch.autocast("cpu", torch.float16):
                    loss = model(torch.randn(2, 4))
                scaler.scale(loss).backward()
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
        assert scaler.get_scale() == 2.0**37
        assert self.steps_of(run, "randn") == [0, 1, 2]

    def test_without_an_optimizer_backward_ends_a_step(self, run):
        weight = torch.ones(4, requires_grad=True)
        _left_over = torch.optim.SGD(Net().parameters())
        with opscope.record(run):
            for _ in range(3):
                F.mse_loss(weight, torch.randn(4)).backward()
                with torch.no_grad():
                    weight -= 0.1 * weight.grad
        assert self.steps_of(run, "mse_loss") == [0, 1, 2]
        assert [(op["step"], op["phase"]) for op in recorded_ops(run, "--op", "sub_")] == [
            (step, "optimizer") for step in range(3)
        ]

    def test_inference_is_stepped_by_hand(self, run):
        model = Net()
        opscope.step()
        with opscope.record(run), torch.inference_mode():
            for _ in range(3):
                model(torch.randn(2, 4))
                opscope.step()
        assert self.steps_of(run, "mean") == [0, 1, 2]


class TestFilters:
    @pytest.mark.parametrize(("steps", "expected"), [(2, {2}), (range(1, 3), {1, 2}), (slice(3, None), {3, 4})])
    def test_steps(self, steps, expected, run, tmp_path):
        model = Net()
        with opscope.record(run, steps=steps):
            train(model, 5)
        with opscope.record(tmp_path / "all"):
            train(model, 5)
        names = [(op["step"], op["op"]) for op in recorded_ops(tmp_path / "all") if op["step"] in expected]
        assert [(op["step"], op["op"]) for op in recorded_ops(run)] == names

    def test_ops_and_modules(self, run):
        with opscope.record(run, ops=["*mm", "tanh"], skip_ops="addmm", modules="blocks", skip_modules="*.0"):
            train(Net(), 1)
        found = {(op["op"], op["module"]) for op in recorded_ops(run)}
        assert found == {("aten::tanh", "blocks.1.Tanh"), ("aten::mm", "blocks.1.linear")}

    def test_a_nan_from_beyond_them_is_not_blamed_on_the_data(self, run):
        model = Net()
        with opscope.record(run, skip_ops="sqrt"):
            model(torch.full((2, 4), -1.0).sqrt()).backward()
        diagnosis = opscope.diagnose(run)
        assert [finding.cause for finding in diagnosis.findings] == ["not_recorded"]
        assert "not ops sqrt" in diagnosis.warnings[0]


def test_a_long_run_stays_within_its_size_and_keeps_the_damage(run):
    model = Net()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with opscope.record(run, max_size="500kB"):
        for step in range(400):
            x, line = torch.full((2, 4), -1.0 if step == 200 else 1.0).sqrt(), this_line()
            model(x).backward()
            optimizer.step()
    assert sum(file.stat().st_size for file in run.rglob("steps-*")) <= 500_000
    assert {0, 200, 399} <= {op["step"] for op in recorded_ops(run, "--op", "mean")}
    first = opscope.diagnose(run).findings[0]
    assert (first.step, first.op, line_in(first.details["stack"], __file__)) == (200, "aten::sqrt", line)


def test_a_run_without_steps_is_bounded_too(run):
    model, x = Block(), torch.ones(4)
    with opscope.record(run, max_size="200kB"), torch.no_grad():
        for batch in range(3000):
            model(x.sub(2 * (batch == 1000)).sqrt())
        x.cos()
    assert [finding.op for finding in opscope.diagnose(run).findings] == ["aten::sqrt"]
    assert sum(file.stat().st_size for file in run.rglob("steps-*")) <= 200_000
    assert recorded_ops(run)[-1]["op"] == "aten::cos"


def test_an_inner_recording_takes_over_and_hands_back(run, tmp_path):
    x = torch.ones(2)
    with opscope.record(run):
        x.sin()
        with opscope.record(tmp_path / "inner"):
            x.cos()
        x.tan()
    assert [op["op"] for op in recorded_ops(tmp_path / "inner")] == ["aten::cos"]
    assert [op["op"] for op in recorded_ops(run)] == ["aten::sin", "aten::tan"]


def test_an_earlier_recording_is_replaced_only_on_request(run):
    with opscope.record(run):
        torch.ones(1)
    (run / "notes.txt").write_text("mine")
    with pytest.raises(opscope.Error, match="overwrite=True"), opscope.record(run):
        pass
    with opscope.record(run, overwrite=True):
        torch.zeros(1)
    assert [op["op"] for op in recorded_ops(run)] == ["aten::zeros"]
    assert (run / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": "5:2"}, "empty"),
        ({"steps": range(0, 9, 2)}, "consecutive"),
        ({"max_size": "big"}, "not a size"),
        ({"max_size": 10}, "at least"),
    ],
)
def test_bad_arguments_are_named(options, message, run):
    with pytest.raises(opscope.Error, match=message), opscope.record(run, **options):
        pass
    assert not run.exists()
