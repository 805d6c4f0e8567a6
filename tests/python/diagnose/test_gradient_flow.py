"""Gradients that never arrive, and backward passes that raise. The lines to blame are model-labelled."""

import copy
import inspect

import pytest
import torch
import torch.nn.functional as F
from support import cli, graph_of, line_in, strict_json, write_script
from torch import nn
from torch.utils.checkpoint import checkpoint

import opscope


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4))
        self.head = nn.Linear(4, 4)
        self.side = nn.Linear(4, 4)

    def forward(self, compute_loss, x):
        return compute_loss(self, x)


def train(run, compute_loss, prepare=None, after_step=None, **options):
    torch.manual_seed(0)
    with opscope.record(run, **options):
        net = Net()
        optimizer = torch.optim.Adam((prepare and prepare(net)) or net.parameters())
        for _ in range(3):
            optimizer.zero_grad()
            net(compute_loss, torch.randn(5, 4)).backward()
            optimizer.step()
            if after_step:
                after_step(net)
    return opscope.diagnose(run)


def marked_line(function, mark="# blamed"):
    lines, first = inspect.getsourcelines(function)
    (number,) = (first + index for index, line in enumerate(lines) if mark in line)
    return number


def main_loss(net, x):
    return net.head(net.body(x)).square().mean()


def detached_features(net, x):
    features = net.body(x)
    features = features.detach()  # blamed
    return net.head(features.relu()).square().mean()


def features_without_grad(net, x):
    with torch.no_grad():  # blamed
        x = x + 1
        features = net.body(x)
    return net.head(features).square().mean()


@torch.no_grad()  # blamed
def encode(net, x):
    return net.body(x)


def decorated_without_grad(net, x):
    return net.head(encode(net, x)).square().mean()


def gradients_switched_off(net, x):
    torch.set_grad_enabled(False)
    features = net.body(x)  # blamed
    torch.set_grad_enabled(True)
    return net.head(features).square().mean()


def features_as_data(net, x):
    features = net.body(x)
    return net.head(features.data).square().mean()  # blamed


def features_through_numpy(net, x):
    array = net.body(x).detach().numpy()  # blamed
    return net.head(torch.from_numpy(array.copy())).square().mean()


def reentrant_checkpoint(net, x):
    features = checkpoint(net.body, x, use_reentrant=True)  # blamed
    return net.head(features).square().mean()


def hard_routing(net, x):
    choice = net.body(x).argmax(-1)  # blamed
    return net.head(F.one_hot(choice, 4).float()).square().mean()


def term_as_number(net, x):
    term = net.side(x).square().mean().item()  # blamed
    return main_loss(net, x) + term


def weighted_term_as_number(net, x):
    term = net.side(x).square().mean()
    return main_loss(net, x) + 0.1 * term.item()  # blamed


def terms_in_a_new_tensor(net, x):
    terms = [net.side(row).square().mean().item() for row in x]  # blamed
    return main_loss(net, x) + torch.tensor(terms).sum()


def loss_made_anew(net, x):
    number = main_loss(net, x).item()  # blamed
    return torch.tensor(number, requires_grad=True)


BODY = {"body.0.weight", "body.0.bias", "body.1.weight", "body.1.bias"}
HEAD = {"head.weight", "head.bias"}
SIDE = {"side.weight", "side.bias"}


@pytest.mark.filterwarnings("ignore:None of the inputs")
@pytest.mark.parametrize(
    ("compute_loss", "cause", "starved"),
    [
        (detached_features, "detach", BODY),
        (features_without_grad, "no_grad", BODY),
        (decorated_without_grad, "no_grad", BODY),
        (gradients_switched_off, "no_grad", BODY),
        (features_as_data, "history_lost", BODY),
        (features_through_numpy, "detach", BODY),
        (reentrant_checkpoint, "reentrant_checkpoint", BODY),
        (hard_routing, "not_differentiable", BODY),
        (term_as_number, "item", SIDE),
        (weighted_term_as_number, "item", SIDE),
        (terms_in_a_new_tensor, "item", SIDE),
        (loss_made_anew, "item", BODY | HEAD),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_line_that_cut_the_gradient_off_is_named(run, compute_loss, cause, starved):
    diagnosis = train(run, compute_loss)
    (finding,) = diagnosis.findings + diagnosis.suspicions
    assert bool(diagnosis.suspicions) == (cause == "no_grad")
    line = marked_line(encode.__wrapped__ if compute_loss is decorated_without_grad else compute_loss)
    assert (finding.kind, finding.cause, set(finding.details["parameters"])) == ("no_gradient", cause, starved)
    assert line_in(finding.details["stack"], __file__) == line
    assert f"test_gradient_flow.py:{line}" in str(diagnosis)


def evaluate_body(net):
    net.body.eval()


def test_a_backbone_in_eval_mode_may_be_cut_off(run, tmp_path):
    frozen = train(run, features_without_grad, prepare=evaluate_body)
    assert (frozen.findings, frozen.suspicions) == ([], [])
    assert [set(entry["parameters"]) for entry in frozen.without_gradient if entry["reason"] == "frozen"] == [BODY]
    detached = train(tmp_path / "detached", detached_features, prepare=evaluate_body)
    assert (detached.findings, [one.cause for one in detached.suspicions]) == ([], ["detach"])


def test_the_cut_is_marked_in_the_graph_and_found_within_chosen_steps(run):
    assert [finding.step for finding in train(run, detached_features, steps="1:").findings] == [1]
    graph = graph_of(run, "--around", "diagnosis")
    assert [node["name"] for node in graph["nodes"] if node["mark"] == "culprit"] == ["detach"]


def detached_target(net, x):
    return F.mse_loss(net.head(net.body(x)), net.side(x).detach())


def bootstrapped_target(net, x):
    with torch.no_grad():
        target = x[:, 0] + 0.9 * net.side(x).max(-1).values
    return (net.head(net.body(x))[:, 0] - target).square().mean()


def negated_target(net, x):
    with torch.no_grad():
        target = net.side(x).max(-1).values
    return (-target + net.head(net.body(x))[:, 0]).square().mean()


def teacher_feeds_a_layer(net, x):
    with torch.no_grad():
        hint = net.side(x)
    return net.head(net.body(x) + hint).square().mean()


def pseudo_labels(net, x):
    return F.cross_entropy(net.head(net.body(x)), net.side(x).argmax(-1))


def logged_metric(net, x):
    net.metric = net.side(x).mean().item()
    return main_loss(net, x) * 0.5


def expert_in_one_step_only(net, x):
    net.calls = getattr(net, "calls", 0) + 1
    extra = net.side(x) if net.calls == 3 else net.side(x).detach()
    return net.head(net.body(x) + extra).square().mean()


def expert_without_samples(net, x):
    chosen = x[:, 0] > 100
    return main_loss(net, x) + (net.side(x[chosen]).sum() if chosen.any() else 0)


def straight_through(net, x):
    soft = net.body(x).softmax(-1)
    hard = F.one_hot(soft.argmax(-1), 4) + soft - soft.detach()
    return net.head(hard + net.side(x)).square().mean()


def freeze_body(net):
    net.body.requires_grad_(False)


@torch.no_grad()
def update_teacher(net):
    for teacher, student in zip(net.side.parameters(), net.head.parameters(), strict=True):
        teacher.lerp_(student, 0.01)


@pytest.mark.parametrize(
    ("compute_loss", "options", "idle"),
    [
        (main_loss, {}, {"unused": SIDE}),
        (main_loss, {"prepare": freeze_body}, {"not_trained": BODY, "unused": SIDE}),
        (features_without_grad, {"prepare": freeze_body}, {"not_trained": BODY, "unused": SIDE}),
        (detached_features, {"prepare": lambda net: net.head.parameters()}, {"not_trained": BODY | SIDE}),
        (detached_target, {}, {"target": SIDE}),
        (bootstrapped_target, {}, {"target": SIDE}),
        (negated_target, {}, {"target": SIDE}),
        (pseudo_labels, {}, {"target": SIDE}),
        (teacher_feeds_a_layer, {"after_step": update_teacher}, {"target": SIDE}),
        (logged_metric, {}, {"unused": SIDE}),
        (expert_without_samples, {}, {"unused": SIDE}),
        (expert_in_one_step_only, {}, {}),
        (straight_through, {}, {}),
        (detached_features, {"skip_ops": "relu"}, {}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_what_is_meant_to_get_no_gradient_is_no_finding(run, compute_loss, options, idle):
    diagnosis = train(run, compute_loss, **options)
    assert not diagnosis.findings, diagnosis
    assert {entry["reason"]: set(entry["parameters"]) for entry in diagnosis.without_gradient} == idle
    assert all(min(names) in diagnosis.text(everything=True) for names in idle.values())


@pytest.mark.parametrize("steps", [2, 6], ids=["before_the_generator_steps", "in_turns"])
def test_a_gan_with_an_averaged_generator_is_healthy(run, steps):
    generator, critic = nn.Linear(4, 4), nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1))
    average = copy.deepcopy(generator)
    optimizers = [torch.optim.Adam(model.parameters()) for model in (generator, critic)]
    with opscope.record(run):
        for step in range(1, steps + 1):
            noise = torch.randn(5, 4)
            optimizers[1].zero_grad()
            (critic(generator(noise).detach()).mean() + critic(average(noise).detach()).mean()).backward()
            optimizers[1].step()
            if step % 3 == 0:
                optimizers[0].zero_grad()
                critic(generator(noise)).mean().neg().backward()
                optimizers[0].step()
    assert not opscope.diagnose(run).findings


def residual_in_place(net, x):
    hidden = net.body(x).relu()  # blamed
    hidden += x  # writes
    return hidden.sum()


def write_through_a_view(net, x):
    other = net.side(x)
    other.mul_(2)
    hidden = net.head(x)
    product = hidden * other.sum()  # blamed
    hidden[0, 1] = 0  # writes
    return product.sum()


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, gradient):
        return 2 * ctx.saved_tensors[0] * gradient


def saved_by_a_custom_function(net, x):
    hidden = net.head(x)
    square = Square.apply(hidden)  # blamed
    hidden.relu_()  # writes
    return square.sum()


def weights_updated_too_early(net, x):
    optimizer = torch.optim.SGD(net.head.parameters(), lr=0.1)
    hidden = net.body(x)
    loss = net.head(hidden).sum()  # blamed
    loss.backward(retain_graph=True)
    optimizer.step()  # writes
    return loss


@pytest.mark.parametrize(
    "compute_loss", [residual_in_place, write_through_a_view, saved_by_a_custom_function, weights_updated_too_early]
)
def test_the_line_that_modified_a_saved_tensor_is_named(run, compute_loss):
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        train(run, compute_loss)
    diagnosis = opscope.diagnose(run)
    finding = diagnosis.findings[0]
    assert (finding.kind, finding.phase, finding.cause) == ("backward_error", "backward", "modified_in_place")
    assert line_in(finding.details["stack"], __file__) == marked_line(compute_loss)
    assert line_in(finding.details["modified_by"]["stack"], __file__) == marked_line(compute_loss, "# writes")
    assert "# writes" in str(diagnosis)


class Broken(Square):
    @staticmethod
    def backward(ctx, gradient):
        raise ValueError("not today")


def raising_function(net, x):
    hidden = Broken.apply(net.body(x))  # blamed
    return net.head(hidden).sum()


def raising_within_a_checkpoint(net, x):
    def block(hidden):
        return net.head(Broken.apply(hidden))  # blamed

    return checkpoint(block, net.body(x), use_reentrant=True).sum()


def state_kept_across_steps(net, x):
    net.state = (x + getattr(net, "state", 0) + net.head.bias).tanh()  # blamed
    return net.state.sum()


def detached_loss(net, x):
    output = net.head(x).detach()  # blamed
    return output.square().mean()


def forward_without_grad(net, x):
    with torch.no_grad():  # blamed
        return main_loss(net, x)


@pytest.mark.parametrize(
    ("compute_loss", "node", "cause", "words"),
    [
        (raising_function, "BrokenBackward", "unknown", "ValueError: not today"),
        (raising_within_a_checkpoint, "BrokenBackward", "unknown", "ValueError: not today"),
        (state_kept_across_steps, "TanhBackward0", "graph_freed", "a second time"),
        (detached_loss, None, "detach", "does not require grad"),
        (forward_without_grad, None, "loss_without_graph", "does not require grad"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_an_exception_in_backward_gets_its_forward_line(run, compute_loss, node, cause, words):
    with pytest.raises((RuntimeError, ValueError)):
        train(run, compute_loss)
    (finding,) = opscope.diagnose(run).findings
    assert (finding.kind, finding.details["node"], finding.cause) == ("backward_error", node, cause)
    assert line_in(finding.details["stack"], __file__) == marked_line(compute_loss)
    assert words in finding.details["message"]


def test_an_exception_that_training_survives_is_no_finding(run):
    net = Net()
    with opscope.record(run):
        with pytest.raises(ValueError):
            net(raising_function, torch.ones(5, 4)).backward()
        net(main_loss, torch.ones(5, 4)).backward()
    assert not opscope.diagnose(run).findings


def test_run_ends_with_the_line_and_diagnose_exits_with_1(run, tmp_path):
    script = write_script(
        tmp_path,
        """\
        import torch
        weight = torch.ones(3, requires_grad=True)
        grown = weight.exp()
        grown += 1
        grown.sum().backward()
        """,
    )
    verdict = cli("run", "-o", run, script, expect=1, warm=True).stderr.partition("opscope: Backward raised")[2]
    assert "train.py:3  grown = weight.exp()" in verdict and "train.py:4." in verdict
    assert strict_json(cli("diagnose", run, "--json", expect=1).stdout)["findings"][0]["node"] == "ExpBackward0"
    remarks = {node["name"]: node["remark"] for node in graph_of(run)["nodes"] if node["remark"]}
    assert remarks == {"exp": "its backward raised an exception", "add_": "overwrites a tensor that backward needs"}
