"""Small pairs of programs that differ. Each has a fault on the line that is marked with its name."""

import copy
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from support import line_in
from torch import nn

import opscope

FILE = Path(__file__)


def network():
    return nn.Sequential(nn.Embedding(40, 32), *(part for _ in range(4) for part in (nn.Linear(32, 32), nn.GELU())))


def plain_function(is_candidate, is_faulty):
    model, tokens = network(), torch.randint(40, (2, 9))
    weights = model.state_dict()
    if not is_candidate:
        model(tokens)
        return
    x = weights["0.weight"][tokens]
    for index in (1, 3, 5, 7):
        x = x @ weights[f"{index}.weight"].T + weights[f"{index}.bias"]
        x = F.silu(x) if is_faulty and index == 5 else F.gelu(x)  # plain_function


def pooling(is_candidate, is_faulty):
    model, texts = network(), [torch.randint(1, 40, (length,)) for length in (9, 4, 6)]
    if is_candidate:
        tokens = nn.utils.rnn.pad_sequence(texts, batch_first=True)
        mask = torch.ones(3, 9, 1) if is_faulty else (tokens != 0)[..., None]
        pooled = (model(tokens) * mask).sum(1) / mask.sum(1)  # pooling
    else:
        pooled = torch.cat([model(text[None]).mean(1) for text in texts])
    (pooled @ pooled.T).square().sum().item()


class WholeNumbers(nn.Module):
    def __init__(self, linear, levels):
        super().__init__()
        scale = linear.weight.detach().abs().amax(1) / levels
        self.codes = nn.Buffer((linear.weight.detach() / scale[:, None]).round().to(torch.int8))
        self.scale, self.bias = nn.Buffer(scale), linear.bias

    def forward(self, x):
        return x @ self.codes.float().T * self.scale + self.bias  # quantization


def quantization(is_candidate, is_faulty):
    model = network()
    for index in (1, 3, 5, 7) if is_candidate else ():
        model[index] = WholeNumbers(model[index], 3 if is_faulty and index == 3 else 127)
    model(torch.randint(40, (2, 9)))


def clipping(is_candidate, is_faulty):
    model, tokens = network(), torch.randint(40, (4, 9))
    optimizer, parts = torch.optim.SGD(model.parameters(), 0.1), tokens.chunk(2 if is_candidate else 1)
    for part in parts:
        (model(part).square().mean() / len(parts)).backward()
        if is_faulty or part is parts[-1]:
            nn.utils.clip_grad_norm_(model.parameters(), 1e-3)  # clipping
    optimizer.step()


class Tanh(torch.autograd.Function):
    @staticmethod
    def forward(context, x, is_faulty):
        context.save_for_backward(result := x.tanh())
        context.power = 1 if is_faulty else 2
        return result

    @staticmethod
    def backward(context, gradient):
        return gradient * (1 - context.saved_tensors[0] ** context.power), None  # custom_backward


class Transposed(nn.Module):
    def __init__(self, linear):
        super().__init__()
        self.kernel = nn.Parameter(linear.weight.detach().T.contiguous())

    def forward(self, x):
        return x @ self.kernel


def custom_backward(is_candidate, is_faulty):
    layers = nn.ModuleList(nn.Linear(16, 16, bias=False) for _ in range(3))
    if is_candidate:
        layers = nn.ModuleList(map(Transposed, layers))
    x = layers[1](layers[0](torch.randn(4, 6, 16)))
    layers[2](Tanh.apply(x, is_faulty) if is_candidate else x.tanh()).square().mean().backward()
    torch.optim.SGD(layers.parameters(), 0.1).step()


class SelfAttention(nn.Module):
    def __init__(self, original, scale):
        super().__init__()
        self.parts = nn.ModuleList(nn.Linear(16, 16, bias=False) for _ in range(3))
        for part, weight in zip(self.parts, original.in_proj_weight.chunk(3), strict=True):
            part.load_state_dict({"weight": weight})
        self.out, self.scale = original.out_proj, scale

    def forward(self, x):
        query, key, value = (part(x) for part in self.parts)
        return self.out((query @ key.mT * self.scale).softmax(-1) @ value)  # positions_first


def positions_first(is_candidate, is_faulty):
    """torch's attention swaps the axes of the batch and the positions."""
    original, x = nn.MultiheadAttention(16, 1, bias=False, batch_first=True), torch.arange(576.0).view(4, 9, 16).sin()
    model = SelfAttention(original, 1 if is_faulty else 0.25) if is_candidate else original
    (model(x) if is_candidate else model(x, x, x, need_weights=False)[0]).square().mean().backward()
    torch.optim.SGD(model.parameters(), 0.1).step()


def compare(program, is_faulty, folder):
    for name, is_candidate in (("ref", False), ("cand", True)):
        with opscope.record(folder / name):
            torch.manual_seed(0)
            program(is_candidate, is_faulty and is_candidate)
    return opscope.compare(folder / "ref", folder / "cand")


PROGRAMS = {
    plain_function: "different ops",
    pooling: "next few",
    quantization: "times as much error",
    clipping: "between micro-batches",
    custom_backward: "custom backward",
    positions_first: "different arguments",
}


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_right_one_agrees(program, tmp_path):
    result = compare(program, False, tmp_path)
    assert result.verdict == "within_rounding", result


@pytest.mark.parametrize(("program", "cause"), PROGRAMS.items())
def test_a_fault_has_its_line_and_cause(program, cause, tmp_path):
    result = compare(program, True, tmp_path)
    (finding,) = result.findings
    line = FILE.read_text().splitlines()[line_in(finding.details["stack"], FILE) - 1]
    assert line.endswith(f"# {program.__name__}") and cause in finding.details["explanation"], result


@pytest.mark.parametrize("omission", [None, "average", "momentum", "precision"])
def test_a_resume_with_an_averaged_model(omission, tmp_path):
    def train(name, steps, saved=None):
        with opscope.record(tmp_path / name):
            torch.manual_seed(0)
            model, batches = network(), torch.randint(40, (6, 4, 9))
            average, optimizer = copy.deepcopy(model), torch.optim.SGD(model.parameters(), 0.5, momentum=0.9)
            parts = {"model": model, "average": average, "momentum": optimizer}
            for key in parts.keys() - {omission} if saved else ():
                parts[key].load_state_dict(saved[key])
            for step in steps:
                if step == 3:
                    checkpoint = copy.deepcopy({key: part.state_dict() for key, part in parts.items()})
                (model(batches[step]) - 1).square().mean().backward()
                optimizer.step()
                optimizer.zero_grad()
                for kept, parameter in zip(average.parameters(), model.parameters(), strict=True):
                    kept.data.lerp_(parameter.data, 0.5)
            average(batches[0]).sum().item()
        return checkpoint

    saved = train("whole", range(6))
    if omission == "precision":
        saved["model"] = {key: value.bfloat16() for key, value in saved["model"].items()}
    train("resumed", range(3, 6), saved)
    result = opscope.compare(tmp_path / "whole", tmp_path / "resumed")
    expected = {None: [], "momentum": ["moments"]}.get(omission, ["weights"])
    assert [finding.details["not_restored"] for finding in result.findings[:1]] == expected, result


def test_runs_may_print_other_things_and_return_more(tmp_path):
    class Pooling(nn.Sequential):
        def forward(self, tokens):
            hidden = super().forward(tokens)
            return hidden, hidden[:, 0].tanh()

    for name, is_candidate in (("ref", False), ("cand", True)):
        with opscope.record(tmp_path / name):
            torch.manual_seed(0)
            model, tokens = network(), torch.randint(40, (2, 9))
            (model(tokens) if is_candidate else Pooling(*model)(tokens)[0]).square().mean().backward()
            if is_candidate:
                model[1].weight.grad.norm().item()
            else:
                max(parameter.grad.abs().max().item() for parameter in model.parameters())
            torch.optim.SGD(model.parameters(), 0.1).step()
    result = opscope.compare(tmp_path / "ref", tmp_path / "cand")
    assert result.verdict == "within_rounding", result


def test_compiled_dropout_is_said_to_draw_other_numbers(tmp_path):

    for name, wrap in (("eager", lambda model: model), ("compiled", torch.compile)):
        with opscope.record(tmp_path / name):
            torch.manual_seed(0)
            model = nn.Sequential(nn.Linear(16, 32), nn.Dropout(0.3), nn.Linear(32, 4))
            wrap(model)(torch.randn(8, 16)).square().mean().backward()
            torch.optim.SGD(model.parameters(), 0.1).step()
    result = opscope.compare(tmp_path / "eager", tmp_path / "compiled")
    assert "Compiled code draws other random numbers" in result.findings[0].details["explanation"], result
