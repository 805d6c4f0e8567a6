"""No verdict depends on what things are called, or on how arithmetic is spelt."""

import ast
import contextlib
import random
import runpy

import pytest
import torch
import torch.nn.functional as F
from respelling import respelt
from support import PROGRAMS, line_in
from torch import nn

import opscope

DIAGNOSED = sorted([*(PROGRAMS / "faults").glob("*.py"), *(PROGRAMS / "healthy").glob("*.py")])
VARIANTS = PROGRAMS / "variants.py"
SEEDS = range(2)


def run_source(tree, file, name="__main__"):
    """The tree keeps its line numbers, and the file is there for its text."""
    lines = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt):
            lines.setdefault(node.lineno, ast.unparse(node).splitlines()[0])
    file.write_text("\n".join(lines.get(number, "") for number in range(1, max(lines) + 1)))
    namespace = {"__name__": name}
    exec(compile(tree, str(file), "exec"), namespace)
    return namespace


def verdict_on(tree, program, folder):
    folder.mkdir()
    file = folder / "program.py"
    raises = pytest.raises((AssertionError, ValueError, RuntimeError))
    with raises if program.stem.endswith("_raises") else contextlib.nullcontext(), opscope.record(folder / "run"):
        run_source(tree, file)
    findings = opscope.diagnose(folder / "run").findings
    return [(one.kind, one.cause, one.phase, one.step, line_in(one.details["stack"], file)) for one in findings]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("program", DIAGNOSED, ids=lambda path: path.stem)
def test_a_diagnosis_survives_renaming_and_respelling(program, tmp_path):
    source = program.read_text()
    expected = verdict_on(ast.parse(source), program, tmp_path / "plain")
    for seed in SEEDS:
        tree = respelt(source, random.Random(f"{program.stem} {seed}"))
        assert verdict_on(tree, program, tmp_path / str(seed)) == expected, ast.unparse(tree)


PAIRS = [("", "bf16"), ("", "fp16 scaler sdpa"), ("", "fused bf16"), ("", "fused lr bf16"), ("", "eps bf16")]
PAIRS += [("", "relu"), ("sdpa", "scale bf16"), ("", "accumulated undivided"), ("", "detach"), ("sgd", "sgd nesterov")]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_comparison_survives_renaming_and_respelling(seed, tmp_path):
    def verdicts(train, name, file):
        for switches in {switches for pair in PAIRS for switches in pair}:
            with opscope.record(tmp_path / name / f"run {switches}"):
                train(switches)
        results = [opscope.compare(*(tmp_path / name / f"run {switches}" for switches in pair)) for pair in PAIRS]
        return [
            (result.verdict, [line_in(one.details["stack"], file) for one in result.findings]) for result in results
        ]

    file = tmp_path / "respelt.py"
    train = run_source(respelt(VARIANTS.read_text(), random.Random(seed)), file, "variants")["train"]
    expected = verdicts(runpy.run_path(str(VARIANTS))["train"], "plain", VARIANTS)
    assert verdicts(train, "respelt", file) == expected


@pytest.mark.parametrize("arithmetic", [False, True], ids=["renamed", "respelt"])
def test_a_small_setting_is_found_though_only_one_run_is_rewritten(arithmetic, tmp_path):
    renamed = respelt(VARIANTS.read_text(), random.Random(0), arithmetic)
    trainers = runpy.run_path(str(VARIANTS))["train"], run_source(renamed, tmp_path / "other.py", "variants")["train"]
    for name, train, switches in zip(("ref", "cand"), trainers, ("", "eps bf16"), strict=True):
        with opscope.record(tmp_path / name):
            train(switches)
    result = opscope.compare(tmp_path / "ref", tmp_path / "cand")
    assert [finding.kind for finding in result.findings] == ["argument"], result


@pytest.mark.parametrize("name", ["bias", "offset"])
@pytest.mark.parametrize(("rate", "verdict"), [(1e-3, "within_rounding"), (3e-3, "diverges")])
@pytest.mark.parametrize("shape", [(64,), (16, 64)])
def test_an_update_is_judged_whatever_its_parameter_is_called(name, rate, verdict, shape, tmp_path):
    """Softmax ignores a shift of all its inputs, so the gradient of the keys' offset is only rounding."""
    for low in (False, True):
        with opscope.record(tmp_path / str(low)):
            torch.manual_seed(0)
            model = nn.Identity()
            model.register_parameter(name, nn.Parameter(torch.zeros(shape)))
            optimizer = torch.optim.AdamW(model.parameters(), rate if low else 1e-3, fused=low or None)
            for _ in range(3):
                x, shift = torch.randn(8, 16, 64), getattr(model, name)
                keys = torch.cat([x[..., :32] + shift[..., :32], x[..., 32:]], -1)
                with torch.autocast("cpu", enabled=low):
                    y = (model(x) @ keys.mT / 8).softmax(-1) @ (x + shift * (torch.arange(64) >= 32))
                F.mse_loss(y.float(), x + 1).backward()
                optimizer.step()
                optimizer.zero_grad()
    result = opscope.compare(tmp_path / "False", tmp_path / "True")
    assert result.verdict == verdict, result


@pytest.mark.parametrize(
    "scaled",
    [
        lambda loss, scale: loss * scale,
        lambda loss, scale: loss / (1 / scale),
        lambda loss, scale: torch.tensor(scale / 64).half() * loss * 64,
        lambda loss, scale: -(loss * -scale) / 1,
        lambda loss, scale: torch.add(torch.zeros((), dtype=torch.half), loss * 64, alpha=scale / 64),
    ],
)
def test_a_loss_that_is_scaled_by_hand_may_overflow(scaled, run):
    with opscope.record(run):
        torch.manual_seed(0)
        model, scale = nn.Linear(4, 4, bias=False), 2.0**20
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(10):
            optimizer.zero_grad()
            scaled(F.linear(torch.randn(8, 4).half(), model.weight.half()).square().mean(), scale).backward()
            if model.weight.grad.isfinite().all():
                model.weight.grad /= scale
                optimizer.step()
            else:
                scale /= 2
    diagnosis = opscope.diagnose(run)
    assert (diagnosis.findings, diagnosis.harmless[0]["reason"]) == ([], "loss_scale"), diagnosis


@pytest.mark.parametrize(
    "as_mask",
    [torch.log, torch.log2, torch.log10, lambda x: (x - 1).log1p(), lambda x: 1 - 1 / x, lambda x: (x - 1) / x],
)
def test_a_masked_row_is_blamed_on_the_softmax_however_the_mask_is_made(as_mask, run):
    with opscope.record(run):
        visible = torch.tensor([[1.0, 0.0], [0.0, 0.0]])
        (nn.Parameter(torch.ones(2, 2)) + as_mask(visible)).softmax(-1).sum().backward()
    assert [(finding.op, finding.cause) for finding in opscope.diagnose(run).findings] == [
        ("aten::_softmax", "masked_row")
    ]


@pytest.mark.parametrize("message", ["found a NaN", "Werte sind ungültig"])
@pytest.mark.parametrize("is_checked", [False, True])
def test_an_exception_is_tied_to_a_nan_by_its_place_and_not_its_words(message, is_checked, run):
    def check(scores):
        if not scores.isfinite().all():
            raise ValueError(message)

    with pytest.raises(ValueError, match=message), opscope.record(run):
        scores = torch.zeros(2) / torch.zeros(2)
        if is_checked:
            check(scores)
        scores.nan_to_num()
        raise ValueError(message)
    assert [finding.kind for finding in opscope.diagnose(run).findings] == ["nan" if is_checked else "crash"]
