"""Kernels that get raw pointers, within custom Functions, library ops and optimizers."""

import weakref

import pytest
import torch
from kernels_support import place_of, raw_pointers
from support import graph_of, recorded_ops, this_line
from torch import nn
from torch.utils.checkpoint import checkpoint

import opscope


def into_empty(x, kernel):
    result = torch.empty_like(x)
    with raw_pointers():
        result.copy_(kernel(x))
    return result


def into_zeros(x, kernel):
    result = torch.zeros_like(x)
    with raw_pointers():
        result.add_(kernel(x))
    return result


def into_copy(x, kernel):
    result = x.clone()
    with raw_pointers():
        result.copy_(kernel(result))
    return result


def into_padded(x, kernel):
    result = x.new_zeros(len(x) + 3, x.shape[1])
    with raw_pointers():
        result[: len(x)] += kernel(x)
    return result[: len(x)]


def into_halves(x, kernel):
    result = torch.empty_like(x)
    with raw_pointers():
        whole = kernel(x)
        result[1:] = whole[1:]
    result[:1] = whole[:1].nan_to_num()
    return result


def into_parts_to_sum(x, kernel):
    parts = x.new_empty(2, *x.shape)
    with raw_pointers():
        parts.copy_(kernel(x) / 2)
    return parts.sum(0)


def into_zeros_to_scale(x, kernel):
    return into_zeros(x, lambda x: kernel(x) * 4) / 4


def through_numpy(x, kernel):
    with raw_pointers():
        array = kernel(x).cpu().numpy()
    return torch.from_numpy(array).to(x.device)


def in_place(x, kernel):
    with raw_pointers():
        x.data.copy_(kernel(x))
    return x


FORMS = [
    into_empty,
    into_zeros,
    into_copy,
    into_padded,
    into_parts_to_sum,
    into_zeros_to_scale,
    through_numpy,
    in_place,
]
forms = pytest.mark.parametrize("form", FORMS, ids=lambda form: form.__name__)


def fused(form, forward=torch.sinh, derivative=torch.cosh):
    class Fused(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x.clone())
            if form is in_place:
                ctx.mark_dirty(x)
            return form(x, forward)

        @staticmethod
        def backward(ctx, grad):
            (x,) = ctx.saved_tensors
            return form(grad, lambda grad: grad * derivative(x))

    # Libraries keep this from before any recording.
    return Fused.apply


def train(run, place, activation, poison=0.0, optimizer=torch.optim.SGD, lr=0.05, **options):
    torch.manual_seed(0)
    first, last = nn.Linear(8, 16).to(place), nn.Linear(16, 1).to(place)
    batches = torch.rand(3, 32, 8).to(place)
    updater = optimizer([*first.parameters(), *last.parameters()], lr=lr)
    with opscope.record(run, **options):
        for step, batch in enumerate(batches):
            features = (batch - poison * (step == 1)).sqrt()
            hidden = activation(first(features))
            loss = (last(hidden.tanh()) - 1).square().mean()
            updater.zero_grad()
            loss.backward()
            updater.step()
    return loss.item()


SQRT_LINE, CALL_LINE, STEP_LINE = this_line() - 9, this_line() - 8, this_line() - 4


def lines_of(finding):
    return [frame["line"] for frame in finding.details["stack"] if frame["file"] == __file__]


@forms
def test_a_nan_keeps_its_origin_through_a_kernel(form, place, run):
    train(run, place, fused(form), poison=0.5)
    (finding,) = opscope.diagnose(run).findings
    assert place_of(finding, __file__) == ("aten::sqrt", "forward", SQRT_LINE)


@pytest.mark.parametrize("form", [*FORMS, into_halves], ids=lambda form: form.__name__)
@pytest.mark.parametrize("phase", ["forward", "backward"])
def test_a_nan_that_a_kernel_makes_is_blamed_on_its_function(form, phase, place, run):
    train(run, place, fused(form, torch.log) if phase == "forward" else fused(form, derivative=torch.log))
    (finding,) = opscope.diagnose(run).findings
    name = "extension::Fused" + ("Backward" if phase == "backward" else "")
    assert (*place_of(finding, __file__), finding.cause) == (name, phase, CALL_LINE, "kernel")


@forms
def test_a_kernel_is_held_against_the_plain_ops(form, place, tmp_path):
    runs = {
        "plain": torch.sinh,
        "right": fused(form),
        "forward": fused(form, lambda x: x.sinh() * 1.01),
        "backward": fused(form, derivative=lambda x: x.cosh() * 1.01),
    }
    losses = {name: train(tmp_path / name, place, activation) for name, activation in runs.items()}
    assert losses["right"] == pytest.approx(losses["plain"], rel=1e-5)
    assert opscope.compare(tmp_path / "plain", tmp_path / "right").verdict == "within_rounding"
    assert opscope.compare(tmp_path / "right", tmp_path / "plain").verdict == "within_rounding"
    for reference in ("plain", "right"):
        for phase, name in (("forward", "extension::Fused"), ("backward", "extension::FusedBackward")):
            (finding,) = opscope.compare(tmp_path / reference, tmp_path / phase).findings
            assert place_of(finding, __file__) == (name, phase, CALL_LINE)
            assert finding.details["error"] == pytest.approx(0.01, rel=0.4)


@pytest.mark.parametrize("wrong", [0, 1])
def test_of_two_kernels_in_a_row_the_wrong_one_is_named(wrong, place, tmp_path):
    kernels = [fused(into_empty, lambda x, factor=1 + 0.05 * (index == wrong): x.sinh() * factor) for index in (0, 1)]

    def both(x):
        x = kernels[0](x)
        return kernels[1](x)

    train(tmp_path / "plain", place, lambda x: x.sinh().sinh())
    train(tmp_path / "fused", place, both)
    (finding,) = opscope.compare(tmp_path / "plain", tmp_path / "fused").findings
    assert place_of(finding, __file__) == ("extension::Fused", "forward", both.__code__.co_firstlineno + 1 + wrong)


def test_kernels_that_cannot_be_told_apart_are_all_named(place, tmp_path):
    train(tmp_path / "plain", place, torch.sinh)
    train(tmp_path / "fused", place, lambda x: fused(into_empty, lambda x: x / 9)(fused(into_empty, lambda x: -x)(x)))
    (finding,) = opscope.compare(tmp_path / "plain", tmp_path / "fused").findings
    assert finding.details["explanation"].startswith("One of the kernels")


@pytest.mark.parametrize("factor", [1.0, 1.2])
def test_a_result_that_is_written_in_slices_is_compared(factor, place, tmp_path):
    def in_slices(x):
        result = torch.empty_like(x)
        result[:16] = x[:16].sinh() * factor
        result[16:] = x[16:].sinh()
        return result

    train(tmp_path / "whole", place, torch.sinh)
    train(tmp_path / "slices", place, in_slices)
    assert len(opscope.compare(tmp_path / "whole", tmp_path / "slices").findings) == (factor != 1)


def test_ops_beside_a_kernel_are_not_paired_by_chance(place, tmp_path):
    def slope(factor):
        def backward(x, kernel):
            doubled = x * 2
            return into_empty(x, lambda _: kernel(doubled) * factor)

        return backward

    class Doubled(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, factor):
            ctx.x, ctx.factor = x.detach(), factor
            return into_empty(x, lambda x: (2 * x).sinh())

        @staticmethod
        def backward(ctx, grad):
            return slope(ctx.factor)(ctx.x, lambda doubled: 2 * grad * doubled.cosh()), None

    train(tmp_path / "plain", place, lambda x: (x * 2).sinh())
    train(tmp_path / "wrong", place, lambda x: Doubled.apply(x, 1.05))
    assert [finding.op for finding in opscope.compare(tmp_path / "plain", tmp_path / "wrong").findings] == [
        "extension::DoubledBackward"
    ]


def test_padding_that_a_kernel_never_wrote_is_not_blamed(place, run):
    class Padded(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            result, sums = torch.empty_like(x), x.new_empty(len(x) + 5)
            with raw_pointers():
                result.copy_(x)
                sums.fill_(torch.nan)[: len(x)] = x.sum(1)
            ctx.mark_non_differentiable(sums)
            ctx.save_for_backward(sums)
            return result, sums

        @staticmethod
        def backward(ctx, grad, _):
            (sums,) = ctx.saved_tensors
            return into_empty(grad, lambda grad: grad * (-1 - sums[: len(grad), None].abs()).sqrt())

    train(run, place, lambda x: Padded.apply(x)[0])
    (finding,) = opscope.diagnose(run).findings
    assert (finding.op, finding.details["rival"]["op"]) == ("extension::PaddedBackward", "extension::Padded")


@pytest.mark.parametrize("filters", [{"ops": ["extension::*"]}, {"skip_ops": ["empty*"]}], ids=str)
def test_a_kernel_is_recorded_without_the_allocation_of_its_result(filters, place, run):
    train(run, place, fused(into_empty), **filters)
    assert len(recorded_ops(run, "--op", "Fused")) == 3


def test_a_function_of_plain_ops_gets_no_kernel(place, tmp_path):
    def plainly(x, kernel):
        result = torch.empty_like(x)
        result[:5] = kernel(x)[:5]
        result[5:] = kernel(x)[5:] * torch.tensor(1.0, device=place)
        return result

    train(tmp_path / "a", place, fused(plainly))
    train(tmp_path / "b", place, fused(plainly))
    assert not [op["op"] for op in recorded_ops(tmp_path / "a") if not op["op"].startswith("aten::")]
    assert opscope.diagnose(tmp_path / "a").warnings == []
    assert opscope.compare(tmp_path / "a", tmp_path / "b").verdict == "identical"


def test_saved_tensors_are_unpacked_once_and_freed_as_ever(place, run):
    unpacked = []

    class Early(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return into_empty(x, torch.sinh)

        @staticmethod
        def backward(ctx, grad):
            (x,) = ctx.saved_tensors
            slope, reference = x.cosh(), weakref.ref(x)
            del x
            assert reference() is None
            return grad * slope

    def unpack(tensor):
        unpacked.append(tensor.shape)
        return tensor.clone()

    x = torch.rand(4, device=place, requires_grad=True)
    with opscope.record(run):
        with torch.autograd.graph.saved_tensors_hooks(torch.clone, unpack):
            y = Early.apply(x * 2)
        y.sum().backward()
        checkpoint(fused(into_empty), x.expand(2, 4), use_reentrant=False).sum().backward()
    assert len(unpacked) == 1
    assert torch.allclose(x.grad, 2 * (2 * x).cosh() + 2 * x.cosh())


def test_an_exception_in_a_function_leaves_the_recording_sound(place, run):
    def refuse(x):
        raise ValueError("no kernel for this shape")

    def falling_back(x):
        try:
            return fused(into_empty, refuse)(x)
        except ValueError:
            return x.sinh()

    train(run, place, falling_back, poison=0.5)
    assert [finding.op for finding in opscope.diagnose(run).findings] == ["aten::sqrt"]
    assert recorded_ops(run, "--op", "extension::*") == []


def test_the_graph_shows_the_kernel_with_its_autograd_node(place, run):
    train(run, place, fused(into_zeros))
    graph = graph_of(run, "--step", "1")
    (kernel,) = [node for node in graph["nodes"] if node["name"] == "Fused"]
    assert kernel["autograd_node"] == "FusedBackward"


def test_a_kernels_tensors_can_be_saved(run):
    train(run, "cpu", fused(into_empty), save_tensors=["Fused"], save_steps=0)
    assert len(list(run.rglob("*.safetensors"))) == 1


@pytest.fixture
def library():
    with torch.library._scoped_library("kernel_tests", "FRAGMENT") as scoped:
        yield scoped


@pytest.mark.parametrize("form", FORMS[:-1], ids=lambda form: form.__name__)
@pytest.mark.parametrize("key", ["CompositeExplicitAutograd", "CompositeImplicitAutograd"])
def test_a_library_op_keeps_the_data_flow(form, key, library, place, tmp_path):
    library.define("root(Tensor x, float shift) -> Tensor")
    library.impl("root", lambda x, shift: form(x, lambda x: (x.abs() - shift).sqrt()), key)
    for name, shift, poison, culprit in (("older", 0.0, 0.5, "aten::sqrt"), ("own", 9.0, 0.0, "kernel_tests::root")):
        train(tmp_path / name, place, lambda x, by=shift: x + torch.ops.kernel_tests.root(x.detach(), by), poison)
        assert [finding.op for finding in opscope.diagnose(tmp_path / name).findings] == [culprit]


@pytest.mark.parametrize("target", ["Tensor(a!)", "Tensor"])
def test_a_library_op_that_fills_its_argument_is_held_against_the_plain_ops(target, library, place, tmp_path):
    def fill(x, result, factor):
        with raw_pointers():
            result.copy_(x.sinh() * factor)

    library.define(f"fill(Tensor x, {target} result, float factor) -> ()")
    library.impl("fill", fill, "CompositeExplicitAutograd")

    def filled(factor):
        def form(x, kernel):
            if kernel is not torch.sinh:
                return kernel(x)
            result = torch.empty_like(x)
            torch.ops.kernel_tests.fill(x, result, factor)
            return result

        return fused(form)

    for name, activation in {"plain": torch.sinh, "right": filled(1.0), "wrong": filled(1.1)}.items():
        train(tmp_path / name, place, activation)
    assert opscope.compare(tmp_path / "plain", tmp_path / "right").verdict == "within_rounding"
    (finding,) = opscope.compare(tmp_path / "plain", tmp_path / "wrong").findings
    assert finding.op == "kernel_tests::fill"


def test_a_nan_in_a_library_ops_input_is_followed_through_it(library, place, run):
    library.define("total(Tensor x) -> Tensor")
    library.impl("total", lambda x: into_zeros(x, torch.neg), "CompositeExplicitAutograd")
    weight = torch.ones(4, device=place, requires_grad=True)
    with opscope.record(run):
        (torch.ops.kernel_tests.total((-weight.detach()).log()) * weight).sum().backward()
    assert [finding.op for finding in opscope.diagnose(run).findings] == ["aten::log"]


def fused_optimizer(factor=1.0, spoilt_step=None):
    class FusedMomentum(torch.optim.Optimizer):
        def __init__(self, parameters, lr):
            super().__init__(parameters, {"lr": lr})
            self.steps = 0

        def step(self):
            for index, parameter in enumerate(self.param_groups[0]["params"]):
                state = self.state[parameter]
                if not state:
                    state["velocity"] = torch.zeros_like(parameter)
                with raw_pointers():
                    state["velocity"].mul_(0.9).add_(parameter.grad)
                    parameter.sub_(state["velocity"], alpha=self.param_groups[0]["lr"] * factor)
                    if (self.steps, index) == (spoilt_step, 2):
                        parameter[0, 3] = torch.nan
            self.steps += 1

    return FusedMomentum


def test_a_nan_from_a_fused_optimizer_is_blamed_on_it_in_its_step(place, run):
    train(run, place, torch.sinh, optimizer=fused_optimizer(spoilt_step=1))
    (finding,) = opscope.diagnose(run).findings
    assert (*place_of(finding, __file__), finding.step) == ("extension::FusedMomentum", "optimizer", STEP_LINE, 1)


def test_a_fused_optimizer_is_not_blamed_for_the_gradients_it_is_given(place, run):
    train(run, place, fused(into_empty, derivative=torch.log), optimizer=fused_optimizer())
    assert [finding.op for finding in opscope.diagnose(run).findings] == ["extension::FusedBackward"]


def test_a_fused_optimizer_is_held_against_torchs(place, tmp_path):
    train(tmp_path / "plain", place, torch.sinh, optimizer=lambda found, lr: torch.optim.SGD(found, lr, momentum=0.9))
    train(tmp_path / "right", place, torch.sinh, optimizer=fused_optimizer())
    train(tmp_path / "wrong", place, torch.sinh, optimizer=fused_optimizer(factor=3))
    assert opscope.compare(tmp_path / "plain", tmp_path / "right").verdict in ("identical", "within_rounding")
    for reference in ("plain", "right"):
        (finding,) = opscope.compare(tmp_path / reference, tmp_path / "wrong").findings
        assert (*place_of(finding, __file__), finding.step) == ("extension::FusedMomentum", "optimizer", STEP_LINE, 0)


def test_an_adam_that_takes_its_betas_in_float32_agrees_with_torchs(place, tmp_path):
    class FusedAdam(torch.optim.Optimizer):
        def __init__(self, parameters, lr):
            super().__init__(parameters, {"lr": lr})
            self.steps = 0

        def step(self):
            self.steps += 1
            for parameter in self.param_groups[0]["params"]:
                state = self.state[parameter]
                for key in () if state else ("exp_avg", "exp_avg_sq"):
                    state[key] = torch.zeros_like(parameter)
                with raw_pointers():
                    first, second = torch.tensor([0.9, 0.999], device=place)
                    mean = state["exp_avg"].lerp_(parameter.grad, 1 - first) / (1 - first**self.steps)
                    square = state["exp_avg_sq"].lerp_(parameter.grad**2, 1 - second) / (1 - second**self.steps)
                    parameter.sub_(self.param_groups[0]["lr"] * mean / (square.sqrt() + 1e-8))

    train(tmp_path / "plain", place, torch.sinh, optimizer=torch.optim.Adam, lr=1e-3)
    train(tmp_path / "fused", place, torch.sinh, optimizer=FusedAdam, lr=1e-3)
    assert opscope.compare(tmp_path / "plain", tmp_path / "fused").verdict == "within_rounding"


def test_a_sampled_step_sees_the_kernels_too(place, run):
    train(run, place, fused(in_place), optimizer=fused_optimizer(spoilt_step=1), steps="1:2")
    assert [finding.op for finding in opscope.diagnose(run).findings] == ["extension::FusedMomentum"]
