"""Causes that lie before the op that failed: their spellings, their numbers, and what only looks like them."""

import re

import pytest
import torch
import torch.nn.functional as F
from support import this_line
from torch import nn

import opscope

BF16, FP16 = torch.bfloat16, torch.float16


def finding_of(run, function, data):
    """Trains a factor of 1 for the data, through the function."""
    torch.manual_seed(0)
    factor = nn.Parameter(torch.ones_like(data))
    optimizer = torch.optim.SGD([factor], lr=0.1)
    with opscope.record(run):
        function(data * factor).float().sum().backward()
        optimizer.step()
    return opscope.diagnose(run).findings[0]


def check(finding, cause, words):
    assert finding.cause == cause, finding.details["explanation"]
    assert re.search(words, finding.details["explanation"]), finding.details["explanation"]


def noise(*shape, mean=0.0, dtype=torch.float32):
    return (torch.randn(shape, generator=torch.Generator().manual_seed(1)) + mean).to(dtype)


def raw_variance(x):
    return (x * x).mean(0) - x.mean(0) ** 2


def expanded(x):
    lengths = x.pow(2).sum(1, keepdim=True)
    return lengths - 2 * x @ x.T + lengths.T


def expanded_in_one_op(x):
    lengths = x.pow(2).sum(1, keepdim=True)
    return torch.addmm(lengths + lengths.T, x, x.T, alpha=-2)


def autocast_expanded(x):
    with torch.autocast("cpu", dtype=BF16):
        return expanded(x)


def cosines(x):
    return F.normalize(x) @ F.normalize(x).T


OFFSET, POINTS = noise(32, 16, mean=1e4), noise(24, 40)
CANCELLATIONS = {
    "sqrt": (lambda x: raw_variance(x).sqrt(), OFFSET),
    "rsqrt": (lambda x: (raw_variance(x) + 1e-5).rsqrt(), OFFSET),
    "power": (lambda x: raw_variance(x) ** 0.5, OFFSET),
    "log": (lambda x: (raw_variance(x) * 32 / 31).log(), OFFSET),
    "sums": (lambda x: ((x.square().sum(0) - x.sum(0).square() / 32) / 31).sqrt(), OFFSET),
    "divisor": (lambda x: x / raw_variance(x.detach()).clamp(min=0).sqrt(), OFFSET),
    "running": (lambda x: (0.9 * x.var(0) + 0.1 * raw_variance(x)).sqrt(), OFFSET),
    "bfloat16": (lambda x: raw_variance(x).sqrt(), noise(32, 16, mean=40, dtype=BF16)),
    "exactly_zero": (lambda x: raw_variance(x).rsqrt(), torch.tensor([[4096.0], [4096.25]])),
    "distances": (lambda x: expanded(x).sqrt(), POINTS),
    "absolute": (lambda x: expanded(x).abs().sqrt(), POINTS),
    "relu": (lambda x: 1 / expanded(x).relu(), POINTS),
    "one_op": (lambda x: expanded_in_one_op(x).sqrt(), POINTS),
    "autocast": (lambda x: autocast_expanded(x).sqrt(), POINTS),
    "chords": (lambda x: (2 - 2 * cosines(x)).sqrt(), POINTS),
    "sines": (lambda x: (1 - cosines(x) ** 2).sqrt(), POINTS),
}


@pytest.mark.parametrize("name", CANCELLATIONS)
def test_cancellation_is_named(name, run):
    check(finding_of(run, *CANCELLATIONS[name]), "cancellation", "negative|exactly 0")


def test_cancellation_has_its_line_and_numbers(run):
    finding = finding_of(run, *CANCELLATIONS["rsqrt"])
    line, size = raw_variance.__code__.co_firstlineno + 1, OFFSET.mean(0).square().max()
    words = f":{line} are as large as {size:.3g}, and its lowest result is negative, {raw_variance(OFFSET).min():.3g},"
    check(finding, "cancellation", re.escape(words))


LOGITS, NEAR_ONE = torch.tensor([-1.0, 0.5, 9.0]), torch.tensor([0.2, 0.5, 0.9995])
TWINS = noise(1, 16) + 0.02 * POINTS[:, :16]
ROUNDINGS = {
    "sigmoid": (lambda x: (1 - x.sigmoid()).log(), LOGITS.to(BF16), "sigmoid .* bfloat16.*0.9961.* exactly 1"),
    "log1p": (lambda x: (-x.sigmoid()).log1p(), LOGITS.to(FP16), "sigmoid .* float16"),
    "softmax": (lambda x: (1 - x.softmax(0)[2:]).log(), LOGITS.to(BF16), "softmax .* bfloat16"),
    "picked": (lambda x: (1 - (x.softmax(0).float() * torch.eye(3)).sum(1)).log(), LOGITS.to(BF16), "softmax"),
    "odds": (lambda x: x.sigmoid() / (1 - x.sigmoid()), LOGITS.to(BF16), "exactly 1.* divisor zero"),
    "logit": (lambda x: x.sigmoid().logit(), LOGITS.to(BF16), "sigmoid .* bfloat16"),
    "focal": (lambda x: (1 - x.sigmoid()) ** 0.5, LOGITS.to(BF16), "exactly 1.* its derivative"),
    "squashed": (lambda x: (1 - (-x).tanh() ** 2).log(), LOGITS.to(BF16), "tanh .* exactly -1"),
    "atanh": (lambda x: x.tanh().float().atanh(), LOGITS.to(BF16), "tanh .* bfloat16"),
    "acos": (lambda x: (F.normalize(x[:12]) @ F.normalize(x[12:]).T).acos(), TWINS.to(BF16), "mm .* bfloat16"),
    "acosh": (lambda x: (1 + x.square()).acosh(), torch.tensor([0.01, 2.0], dtype=BF16), "bfloat16.* exactly 1"),
    "cast": (lambda x: (1 - x.to(BF16)).rsqrt(), NEAR_ONE, r"rounds 0\.9994\d+ to exactly 1"),
    "schedule": (lambda x: x / (1 - NEAR_ONE.to(BF16)).sqrt(), LOGITS, r"rounds 0\.9994\d+ to exactly 1"),
    "of_constants": (lambda x: x * (1 / (1 - torch.linspace(1e-4, 0.02, 3).neg().exp().to(BF16))), LOGITS, "0.99989"),
    "bound": (lambda x: (1 - x.clamp(max=1 - 1e-4)).log(), LOGITS.to(BF16), r"rounds 0\.9999 to exactly 1"),
    "shrunk": (lambda x: (x.tanh() * 0.9999).atanh(), LOGITS.to(BF16), r"rounds 0\.9999 to exactly 1"),
    "term": (lambda x: (1 + 1e-8 - x.sigmoid()).log(), 3 * LOGITS, r"float32 rounds 1\.00000001 to exactly 1"),
    "beside": (lambda x: (1 - (x.sigmoid() - 1e-4)).log(), LOGITS.to(BF16), "0.0001 away from 1"),
    "epsilon": (lambda x: (x.relu() + 1e-8).log(), LOGITS.to(FP16), "float16 rounds 1e-08 to exactly 0"),
    "normalize": (lambda x: F.normalize(x, dim=0), torch.zeros(3, dtype=FP16), "float16 rounds 1e-12 to exactly 0"),
    "underflow": (lambda x: (3 * x).softmax(0).log(), LOGITS.to(FP16), "underflows float16.* 2 of 3 elements"),
    "squares": (lambda x: x.square().mean().rsqrt(), (1e-5 * LOGITS).to(FP16), "underflows float16"),
}


@pytest.mark.parametrize("name", ROUNDINGS)
def test_rounding_onto_a_singularity_is_named(name, run):
    function, data, words = ROUNDINGS[name]
    check(finding_of(run, function, data), "rounding", words)


def vectors_of(decompose, index):
    return lambda x: decompose(x)[index] * noise(*decompose(x.detach())[index].shape)


TALL = torch.tensor([[2.0, 0], [0, 0], [0, 0]])
SPECTRA = {
    "svd": (vectors_of(torch.linalg.svd, 0), torch.eye(3), "3 singular values, which run from 1 to 1, 3 pairs are"),
    "old_svd": (vectors_of(torch.svd, 2), torch.tensor([3.0, 3, 1]).diag(), "from 1 to 3, 1 pair is equal"),
    "batch": (vectors_of(torch.svd, 0), torch.stack([noise(2, 2), torch.eye(2)]), "4 singular values.* 1 pair"),
    "eigh": (vectors_of(torch.linalg.eigh, 1), torch.tensor([0.0, 0, 5]).diag(), "eigenvalues.* 0 to 5, 1 pair"),
    "eig": (lambda x: torch.linalg.eig(x)[1].abs() * noise(3, 3), torch.eye(3), "eigenvalues are equal"),
    "rank": (vectors_of(torch.svd, 0), TALL, "zero for 1 of its 2 singular values"),
}


@pytest.mark.parametrize("name", SPECTRA)
def test_a_degenerate_spectrum_is_named(name, run):
    function, data, words = SPECTRA[name]
    check(finding_of(run, function, data), "degenerate_spectrum", words)


SIGNED = torch.tensor([-2.0, 0, 0.5, 3])
NEAR_MISSES = {
    "swapped_moments": (lambda x: (x.mean(0) ** 2 - (x * x).mean(0)).sqrt(), POINTS, "out_of_domain"),
    "swapped_in_bfloat16": (lambda x: (x.mean(0) ** 2 - (x * x).mean(0)).sqrt(), POINTS.to(BF16), "out_of_domain"),
    "moments_of_zeros": (lambda x: raw_variance(x).rsqrt(), POINTS * (torch.arange(40) > 0), "division_by_zero"),
    "exact_distances": (lambda x: (x[:, None] - x).square().sum(2).sqrt(), POINTS, "singular_gradient"),
    "constant_range": (lambda x: x / (x.amax(0) - x.amin(0)), torch.ones(3, 2), "division_by_zero"),
    "float32_sigmoid": (lambda x: (1 - x.sigmoid()).log(), 3 * LOGITS, "log_of_zero"),
    "one_before_the_cast": (lambda x: (1 - x.sigmoid().to(BF16)).log(), 3 * LOGITS, "log_of_zero"),
    "clamped_to_one": (lambda x: x.clamp(-1, 1).atanh(), SIGNED.to(BF16), "out_of_domain"),
    "far_outside": (lambda x: x.acos(), SIGNED.to(BF16), "out_of_domain"),
    "by_the_maximum": (lambda x: (x / x.max()).atanh(), SIGNED.to(BF16), "out_of_domain"),
    "mask": (lambda x: x * (1 - torch.eye(4, dtype=BF16)).log(), SIGNED.to(BF16), "infinite_constant"),
    "true_zero": (lambda x: x.relu().log(), SIGNED.to(FP16), "log_of_zero"),
    "negative_beside_epsilon": (lambda x: (x + 1e-8).log(), SIGNED.to(FP16), "out_of_domain"),
    "masked_softmax": (lambda x: x.masked_fill(x < 0, -6e4).softmax(0).log(), SIGNED.to(FP16), "log_of_zero"),
    "root_of_singular_value": (lambda x: torch.svd(x)[1].sqrt(), TALL, "singular_gradient"),
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_what_only_looks_alike_keeps_its_plain_cause(name, run):
    function, data, cause = NEAR_MISSES[name]
    check(finding_of(run, function, data), cause, ".")


SELECTIONS = {
    "where": (lambda x: torch.where(x > 0, 1 + 2 * x.log(), x), "torch.where"),
    "power": (lambda x: torch.where(x > 0, x**0.5, x), "torch.where"),
    "masked_fill": (lambda x: x.sqrt().masked_fill(x == 0, 1), "torch.masked_fill"),
    "product": (lambda x: x.sqrt() * (x > 0), None),
    "clamp": (lambda x: x.sqrt().clamp(min=0.1), None),
    "where_before": (lambda x: torch.where(x > 9, 1, x).sqrt().square(), None),
    "where_takes_it": (lambda x: torch.where(x < 1, x.sqrt(), x), None),
}


@pytest.mark.parametrize("name", SELECTIONS)
def test_a_selection_is_mentioned_only_if_it_dropped_the_singular_elements(name, run):
    function, selection = SELECTIONS[name]
    finding = finding_of(run, function, SIGNED.abs())
    check(finding, "singular_gradient", "run from 0 to 3")
    words = finding.details["explanation"] + finding.details["remedy"]
    assert re.findall(r"torch\.\w+", words) == ([selection] if selection else [])


def by_hand(direction):
    class ByHand(torch.optim.Optimizer):
        @torch.no_grad()
        def step(self):
            for weight in self.param_groups[0]["params"]:
                weight.sub_(0.1 * direction(weight, weight.grad))

    return lambda weights: ByHand(weights, {})


def lamb(weight, gradient):
    update = 0.1 * gradient / ((0.001 * gradient * gradient).sqrt() + 1e-6)
    return update * (weight.norm() / update.norm())


def finding_of_update(run, make_optimizer, dtype=torch.float32):
    """The first layer's gradient is zero, since the second starts as zeros."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 3, bias=False), nn.Linear(3, 2, bias=False)).to(dtype)
    nn.init.zeros_(model[1].weight)
    optimizer = make_optimizer(model.parameters())
    with opscope.record(run):
        (model(torch.randn(5, 4, dtype=dtype)) - 1).square().mean().backward()
        optimizer.step()
    return opscope.diagnose(run).findings[0]


NORMALISERS = {
    "sgd": by_hand(lambda _, gradient: gradient / gradient.norm()),
    "rms": by_hand(lambda _, gradient: gradient * gradient.square().mean().rsqrt()),
    "rows": by_hand(lambda _, gradient: gradient / gradient.norm(dim=1, keepdim=True)),
    "number": by_hand(lambda _, gradient: gradient / gradient.norm().item()),
    "sign": by_hand(lambda _, gradient: gradient.div_(gradient.abs())),
    "lars": by_hand(lambda weight, gradient: weight.norm() / gradient.norm() * gradient),
    "lamb": by_hand(lamb),
    "adam": lambda weights: torch.optim.Adam(weights, eps=0),
    "foreach": lambda weights: torch.optim.Adam(weights, eps=0, foreach=True),
    "fused": lambda weights: torch.optim.Adam(weights, eps=0, fused=True),
    "rmsprop": lambda weights: torch.optim.RMSprop(weights, eps=0),
}


@pytest.mark.parametrize("name", NORMALISERS)
def test_a_gradient_of_zeros_is_named_with_its_parameter(name, run):
    finding = finding_of_update(run, NORMALISERS[name])
    check(finding, "zero_gradient", r"gradient of 0\.weight is all zeros \(12 elements\)")
    assert ("epsilon is 0" in finding.details["explanation"]) == (name in ("adam", "foreach", "fused", "rmsprop"))


@pytest.mark.parametrize("options", [{}, {"foreach": True}])
def test_an_epsilon_that_float16_loses_is_blamed_before_the_zeros(options, run):
    finding = finding_of_update(run, lambda weights: torch.optim.Adam(weights, **options), FP16)
    assert finding.cause == "optimizer_epsilon"


def test_squares_that_underflow_are_no_gradient_of_zeros(run):
    weight = nn.Parameter(torch.ones(3))
    optimizer = torch.optim.Adam([weight], eps=0)
    with opscope.record(run):
        (weight * torch.tensor([0, 1e-30, 1e-30])).sum().backward()
        optimizer.step()
    assert opscope.diagnose(run).findings[0].cause == "division_by_zero"


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)
        self.gain = nn.Parameter(torch.empty(4))


def finding_of_stale(run, stale, use, *, on_meta=False, dtype=torch.float32):
    """NumPy stands for the memory's last owner, whose writes no recording sees either."""
    with opscope.record(run):
        with torch.device("meta" if on_meta else "cpu"):
            model = Scaled()
        if on_meta:
            model.to_empty(device="cpu").linear.reset_parameters()
        model.gain.detach().numpy()[:] = stale
        optimizer = torch.optim.SGD(model.to(dtype).parameters(), lr=0.1)
        use(model.linear(torch.ones(2, 4, dtype=dtype)), model.gain).sum().backward()
        optimizer.step()
    return opscope.diagnose(run).findings[0]


@pytest.mark.parametrize("options", [{}, {"on_meta": True}, {"dtype": torch.float64}], ids=str)
def test_an_uninitialised_parameter_is_named(options, run):
    finding = finding_of_stale(run, [0, float("nan"), 0, 0], torch.mul, **options)
    check(finding, "uninitialized", "^gain was left uninitialised.* 1 of its 4 elements was")


@pytest.mark.parametrize("on_meta", [False, True])
@pytest.mark.parametrize(
    ("stale", "use", "words"),
    [([0, 3e30, 0, 0], lambda x, gain: (x * gain).square(), r"from 0 to 3e\+30"), (0, torch.div, "only zeros")],
)
def test_finite_stale_memory_is_named_too(stale, use, words, on_meta, run):
    finding = finding_of_stale(run, stale, use, on_meta=on_meta)
    check(finding, "uninitialized", f"^gain was left uninitialised.*{words}")


def test_a_parameter_filled_through_numpy_is_not_blamed_for_an_overflow(run):
    finding, line = finding_of_stale(run, 2, lambda x, gain: (x.abs() * gain + 100).exp()), this_line()
    assert (finding.cause, finding.stack[0].line) == ("overflow", line)


def test_weights_that_blow_up_are_not_taken_for_a_mask(run):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.GELU(), torch.nn.Linear(32, 4))
    optimizer = torch.optim.AdamW(model.parameters(), 1e30)
    with opscope.record(run):
        for _ in range(2):
            model(torch.randn(8, 16)).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
    assert opscope.diagnose(run).findings[0].cause == "overflow"
