"""`opscope.testing`, its pytest fixture, and what results say when they are taken for true or false."""

import dataclasses
import os
import random
import re
import shutil
import subprocess
import tempfile

import numpy as np
import pytest
import torch
from support import cli, write_script
from torch import nn
from torch.nn import functional as F
from warm import warm_python

import opscope
from opscope.testing import Golden, assert_agrees

X = torch.randn(8, 16, generator=torch.Generator().manual_seed(1))
W = torch.randn(16, 16, generator=torch.Generator().manual_seed(2))


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Where the recordings of functions go."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def train(steps=3, slope=0.01, dtype=None, rate=0.01):
    model = nn.Sequential(nn.Linear(16, 32), nn.LeakyReLU(slope), nn.Dropout(0.1), nn.Linear(32, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=rate)
    for _ in range(steps):
        with torch.autocast("cpu", dtype, enabled=dtype is not None):
            loss = model(torch.randn(8, 16) + random.random() + np.random.rand()).float().square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return loss.item()


def normalized(correction):
    return (X - X.mean(-1, True)) / (X.var(-1, keepdim=True, correction=correction) + 1e-5).sqrt()


def gradient_of(function):
    leaf = X.clone().requires_grad_()
    function(leaf).square().sum().backward()
    return leaf.grad


@dataclasses.dataclass
class Output:
    scores: torch.Tensor
    label: object


AGREEING = {
    "training": (train, train),
    "bfloat16": (lambda: X @ W, lambda: X.bfloat16() @ W.bfloat16()),
    "mixed precision": (train, lambda: train(dtype=torch.bfloat16)),
    "softmax": (lambda: X.softmax(-1), lambda: X.exp() / X.exp().sum(-1, keepdim=True)),
    "norm": (lambda: F.layer_norm(X, (16,)), lambda: normalized(0)),
    "strides": (lambda: (X @ W).t(), lambda: W.t() @ X.t()),
    "gradient": (lambda: gradient_of(F.silu), lambda: gradient_of(lambda y: y * y.sigmoid())),
    "array": (lambda: (X @ W).numpy()[::-1], lambda: (X @ W).flip(0)),
    "sparse": (lambda: X.relu(), lambda: X.relu().to_sparse()),
}
# With the value that is named, if no op is.
DIFFERING = {
    "training": (train, lambda: train(slope=0.2), None),
    "rate": (train, lambda: train(rate=0.011), None),
    "gradient": (lambda: gradient_of(F.silu), lambda: gradient_of(lambda y: y * y.sigmoid().detach()), None),
    "softmax": (lambda: X.softmax(-1), lambda: X.exp() / X.exp().sum(0, keepdim=True), None),
    "norm": (lambda: F.layer_norm(X, (16,)), lambda: normalized(1), None),
    "slightly": (lambda: F.layer_norm(X, (16,)), lambda: normalized(0.01), None),
    "factor in bfloat16": (lambda: X.bfloat16() * 1.0, lambda: X.bfloat16() * 1.02, None),
    "choice": (lambda: (X @ W).argmax(-1), lambda: (X @ W).argmin(-1), None),
    "order": (lambda: (X * 2, X + 1), lambda: (X * 2, X + 1)[::-1], "result[0]"),
    "transposed": (lambda: W @ W, lambda: (W @ W).t(), "result"),
    "shape": (lambda: X @ W, lambda: (X @ W).flatten(), "result"),
    "part": (lambda: (X @ W)[:4], lambda: (X @ W)[4:], "result"),
    "number": (lambda: X.sum().item(), lambda: X.sum().item() + 1, "result"),
    "count": (lambda: len(X * 2), lambda: len(X * 2) + 1, "result"),
    "no return": (lambda: X * 2, lambda: [X * 2].clear(), "result"),
    "set": (lambda: (X * 2, {1, 2}), lambda: (X * 2, {1, 3}), "result[1]"),
    "key": (lambda: {"a": X * 2, "b": 1}, lambda: {"a": X * 2}, "result['b']"),
    "text": (lambda: [Output(X * 2, "cat")], lambda: [Output(X * 2, "act")], "result[0].label"),
}


@pytest.mark.parametrize(("reference", "candidate"), AGREEING.values(), ids=AGREEING)
def test_functions_that_agree_pass_and_leave_no_files(reference, candidate, scratch):
    assert assert_agrees(reference, candidate).verdict in ("identical", "within_rounding")
    assert list(scratch.glob("opscope*")) == []


@pytest.mark.parametrize(("reference", "candidate", "value"), DIFFERING.values(), ids=DIFFERING)
def test_functions_that_differ_fail_with_the_verdict(reference, candidate, value):
    with pytest.raises(AssertionError, match=r"^The runs diverge ") as failure:
        assert_agrees(reference, candidate)
    assert value is None or f" as {value}," in " ".join(str(failure.value).split())


def test_the_command_in_a_failure_writes_the_report(tmp_path):
    with pytest.raises(AssertionError, match=r"diverge in what they return") as failure:
        assert_agrees(lambda: X @ W, lambda: (X @ W).flatten())
    assert "float32[8, 16] in the reference; float32[128] in the candidate" in str(failure.value)
    command = re.search(r"opscope (report .*)", str(failure.value))[1]
    cli(*command.split(), cwd=tmp_path)
    assert "diverge in what they return" in (tmp_path / "report.html").read_text()


def test_exact_wants_every_bit():
    assert assert_agrees(train, train, exact=True).verdict == "identical"
    with pytest.raises(AssertionError, match=r"^The runs diverge "):
        assert_agrees(lambda: X.sum().item(), lambda: X.sum().item() * (1 + 1e-15), exact=True)


def test_an_agreement_in_part_must_be_asked_for():
    runs = (lambda: train(3) and None, lambda: train(2) and None)
    with pytest.raises(AssertionError, match=r"(?s)^Only a part .* one run has more steps"):
        assert_agrees(*runs)
    assert assert_agrees(*runs, allow_partial=True).partial


def test_logging_after_the_last_update_is_no_step_more():
    assert assert_agrees(lambda: train() and None, lambda: train() and [X.norm().item()].clear())


def test_a_buffer_that_one_run_alone_updates_is_no_agreement():
    def fit(tracks):
        model = nn.Sequential(nn.Linear(16, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 4))
        model[1].track_running_stats = tracks
        optimizer = torch.optim.SGD(model.parameters())
        for _ in range(2):
            model(X).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()

    assert assert_agrees(lambda: fit(True), lambda: fit(True)).verdict == "identical"
    for tracks, who in ((True, "reference"), (False, "candidate")):
        with pytest.raises(AssertionError, match=rf"only the {who} changes the buffer 1\.running_"):
            assert_agrees(lambda tracks=tracks: fit(tracks), lambda tracks=tracks: fit(not tracks))


def test_a_rewritten_adam_is_held_to_its_second_moment():
    class OwnAdam(torch.optim.Optimizer):
        def __init__(self, parameters, beta):
            super().__init__(parameters, {"lr": 1e-3})
            self.beta = beta

        @torch.no_grad()
        def step(self):
            for weight in self.param_groups[0]["params"]:
                state = self.state[weight]
                t = state["t"] = state.get("t", 0) + 1
                m = state["m"] = 0.9 * state.get("m", 0) + 0.1 * weight.grad
                v = state["v"] = self.beta * state.get("v", 0) + (1 - self.beta) * weight.grad**2
                weight -= 1e-3 * m / (1 - 0.9**t) / ((v / (1 - self.beta**t)).sqrt() + 1e-8)

    def fit(beta=None):
        model = nn.Sequential(nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, 4))
        optimizer = OwnAdam(model.parameters(), beta) if beta else torch.optim.Adam(model.parameters())
        for _ in range(10):
            model(torch.randn(8, 256)).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()

    assert_agrees(fit, lambda: fit(0.999))
    with pytest.raises(AssertionError, match=r"^The runs diverge "):
        assert_agrees(fit, lambda: fit(0.9))


def test_a_generator_is_refused():
    with pytest.raises(opscope.Error, match="return a list"):
        assert_agrees(lambda: (X * n for n in range(2)), lambda: (X + n for n in range(2)))


def test_no_verdict_is_a_failure():
    with pytest.raises(AssertionError, match=r"^No verdict"):
        assert_agrees(lambda: [X.softmax(-1)].clear(), lambda: [X.exp() / X.exp().sum(-1, True)].clear())


def test_a_recording_is_held_against_a_function_and_is_kept(run):
    torch.manual_seed(0)
    with opscope.record(run):
        nn.Linear(16, 4)(X)
    assert_agrees(run, lambda: nn.Linear(16, 4)(X))
    with pytest.raises(AssertionError, match=r"Settings\.seed: 0 against 1"):
        assert_agrees(str(run), lambda: nn.Linear(16, 4)(X), seed=1)
    assert opscope.diagnose(run).verdict == "clear"


def test_a_functions_exception_is_the_tests(scratch):
    with pytest.raises(ZeroDivisionError):
        assert_agrees(train, lambda: 1 / 0)
    assert list(scratch.glob("opscope*")) == []


def files_in(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    ("function", "options", "error"),
    [
        (lambda: train(rate=1e30), {}, "no good as a golden one.\n(NaN|Inf) born"),
        (train, {"max_bytes": 1000}, r"would take [\d,]+ bytes"),
    ],
)
def test_a_golden_recording_is_not_replaced_by_an_unfit_one(function, options, error, tmp_path):
    Golden(tmp_path / "golden/one", renew=True)(train)
    before = files_in(tmp_path / "golden")
    with pytest.raises(AssertionError, match=error):
        Golden(tmp_path / "golden/one", renew=True)(function, **options)
    assert files_in(tmp_path / "golden") == before


def test_renewing_deletes_no_other_file(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(opscope.Error, match="not replaced"):
        Golden(tmp_path, renew=True)(train)
    assert (tmp_path / "notes.txt").read_text() == "mine"


USERS_TEST = """
    import pytest, torch

    def forward(eps):
        return torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.LayerNorm(8, eps=eps))(torch.randn(3, 4))

    @pytest.mark.parametrize("name", ["a/b", "A/b"])
    def test_model(name, opscope_golden):
        opscope_golden(lambda: forward(EPS if name == "a/b" else 0.5))
        opscope_golden(lambda: forward(0.25))
"""


def test_the_fixture_records_holds_and_renews(tmp_path, scratch):
    def run_pytest(project, eps, *options):
        write_script(project, USERS_TEST.replace("EPS", eps), "test_mine.py")
        command = [warm_python(), "-m", "pytest", "-q", "-pno:cacheprovider", *options]
        environment = os.environ | {"TMPDIR": str(scratch), "PYTHONDONTWRITEBYTECODE": "1"}
        return subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True).stdout

    first, moved = tmp_path / "first", tmp_path / "another checkout"
    first.mkdir()
    assert re.search(
        r"(?s)is missing. To record it, run this test with --opscope-renew.*2 failed", run_pytest(first, "1e-5")
    )
    assert "2 passed" in run_pytest(first, "1e-5", "--opscope-renew")
    stored = files_in(first / "golden/test_mine")
    assert len({file.parts[0] for file in stored}) == 4 and sum(map(len, stored.values())) < 60_000
    shutil.move(first, moved)
    assert "2 passed" in run_pytest(moved, "1e-5")
    output = run_pytest(moved, "0.1")
    assert re.search(
        r"(?s)The runs diverge at test_mine.py:5.*eps: 1e-05 .* 0\.1 .*--opscope-renew.*1 failed, 1 passed", output
    )
    assert files_in(moved / "golden/test_mine") == stored
    run_pytest(moved, "0.1", "--opscope-renew")
    assert "2 passed" in run_pytest(moved, "0.1")


def test_a_comparison_is_true_only_if_the_runs_agree_throughout(tmp_path):
    for name, options in {"a": {}, "b": {}, "other": {"slope": 0.2}, "short": {"steps": 2}}.items():
        torch.manual_seed(0), random.seed(0), np.random.seed(0)
        with opscope.record(tmp_path / name):
            train(**options)
    with opscope.record(tmp_path / "unrelated"):
        X.neg()
    truths = [bool(opscope.compare(tmp_path / "a", tmp_path / name)) for name in ("b", "other", "short", "unrelated")]
    assert truths == [True, False, False, False]


@pytest.mark.parametrize("ask", [opscope.diagnose, opscope.memory, opscope.precision, opscope.report])
def test_a_result_whose_truth_could_mean_either_has_none(ask, run):
    with opscope.record(run):
        train()
    with pytest.raises(TypeError, match="neither true nor false; test "):
        bool(ask(run))


@pytest.mark.parametrize("ask", [opscope.estimate, opscope.plan])
def test_a_plan_is_true_if_it_fits(ask):
    assert [bool(ask(model, gpus=1, hardware="h100")) for model in ("gpt2", "llama-3.1-70b")] == [True, False]
