"""What a recording says of filters, optimizers, module calls and skipped updates."""

import dataclasses
import importlib.util
import math
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
from support import REPOSITORY, cli, recorded_ops, strict_json, write_script
from torch import Tensor, nn
from torch.testing._internal.two_tensor import TwoTensor

import opscope

Json = dict[str, Any]


def facts_of(run: Path, *options: object) -> Json:
    (process,) = strict_json(cli("show", run, "--facts", *options).stdout)["processes"]
    return process


def small_model(first: str = "body") -> nn.Module:
    torch.manual_seed(0)
    model = nn.Sequential()
    model.add_module(first, nn.Linear(4, 8))
    model.add_module("act", nn.Tanh())
    model.add_module("head", nn.Linear(8, 1))
    return model


def train(model: nn.Module, optimizer: torch.optim.Optimizer, steps: int = 3, schedule: Any = None) -> None:
    for _ in range(steps):
        optimizer.zero_grad()
        model(torch.randn(5, 4)).square().mean().backward()
        optimizer.step()
        if schedule is not None:
            schedule.step()


def rates(facts: Json) -> list[list[float]]:
    return [[group["settings"]["lr"] for group in update["groups"]] for update in facts["updates"]]


def shapes(call: Json) -> list[list[int] | None]:
    return [output and output["shape"] for output in call["outputs"]]


def test_filters_are_stored_as_they_were_given(run: Path) -> None:
    model = small_model()
    with opscope.record(run, steps="1:9", every=2, ops=["*mm", "a; b"], skip_modules=["head"]):
        train(model, torch.optim.SGD(model.parameters()), 5)
    facts = facts_of(run)
    assert facts["filters"] == {
        "first_step": 1,
        "end_step": 9,
        "every": 2,
        "ops": ["*mm", "a; b"],
        "skip_ops": [],
        "modules": [],
        "skip_modules": ["head"],
    }
    assert [update["step"] for update in facts["updates"]] == [1, 3]


def test_each_step_has_the_settings_and_parameters_of_each_group(run: Path) -> None:
    model = small_model()
    groups = [
        {"params": model.body.parameters(), "weight_decay": 0, "note": "body", "share": np.float32(0.5)},
        {"params": model.head.parameters(), "lr": 0.5, "betas": (0.8, 0.9), "api_key": "hunter2hunter2"},
    ]
    optimizer = torch.optim.AdamW(groups, lr=0.25)
    with opscope.record(run):
        train(model, optimizer, schedule=torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.5))
    facts = facts_of(run)
    (known,) = facts["optimizers"]
    assert (known["type"], known["torch_type"], known["defaults"]["lr"]) == ("AdamW", "AdamW", 0.25)
    assert rates(facts) == [[0.25, 0.5], [0.25, 0.5], [0.125, 0.25]]
    body, head = facts["updates"][2]["groups"]
    assert (body["parameters"], head["parameters"]) == (["body.weight", "body.bias"], ["head.weight", "head.bias"])
    assert body["settings"].items() >= {"weight_decay": 0, "note": "body", "share": 0.5, "amsgrad": False}.items()
    assert (head["settings"]["betas"], head["settings"]["eps"], head["settings"]["api_key"]) == (
        [0.8, 0.9],
        1e-8,
        "***",
    )
    assert not any(b"hunter2" in file.read_bytes() for file in run.rglob("*.ops"))


@pytest.mark.parametrize("way", ["", "aten"])
def test_a_tensor_rate_is_read_without_an_op(run: Path, monkeypatch: pytest.MonkeyPatch, way: str) -> None:
    monkeypatch.setenv("OPSCOPE_DEVICE_DIGEST", way)
    model = small_model()
    optimizer = torch.optim.Adam(model.parameters(), lr=torch.tensor(0.5), fused=True)
    with opscope.record(run):
        for _ in range(3):
            train(model, optimizer, 1)
            optimizer.param_groups[0]["lr"].mul_(0.5)
    assert rates(facts_of(run)) == [[0.5], [0.25], [0.125]]
    assert recorded_ops(run, "--op", "_local_scalar_dense") == []


def test_settings_outlast_the_files_before_them(run: Path) -> None:
    model = small_model()
    with opscope.record(run, max_size="1MiB"):
        train(model, torch.optim.SGD(model.parameters(), lr=0.01), 600)
    kept = facts_of(run)
    assert 0 < len(kept["updates"]) < 600
    assert rates(kept) == [[0.01]] * len(kept["updates"])
    assert rates(facts_of(run, "--steps", 599)) == [[0.01]]


SIGN_DESCENT = """
    import torch

    class Descent(torch.optim.Optimizer):
        def __init__(self, parameters, lr):
            super().__init__(parameters, {"lr": lr, "decay": 0.9})

        @torch.no_grad()
        def step(self):
            for group in self.param_groups:
                for parameter in group["params"]:
                    mean = self.state[parameter].setdefault("mean of gradients", torch.zeros_like(parameter))
                    mean.lerp_(parameter.grad, 1 - group["decay"])
                    parameter.sub_(mean.sign(), alpha=group["lr"])
"""


def record_descent(run: Path, folder: Path, rate: float, first: str = "body") -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    spec = importlib.util.spec_from_file_location("descent", write_script(folder, SIGN_DESCENT, "descent.py"))
    library = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(library)
    model = small_model(first)
    with opscope.record(run):
        train(model, library.Descent(model.parameters(), rate))
    return run


def test_a_third_partys_optimizer_is_the_same_in_any_folder(tmp_path: Path) -> None:
    seen = []
    for index, folder in enumerate(["project", "site-packages/library", "site-packages/torch/optim"]):
        same, faster = (record_descent(tmp_path / f"{index}-{rate}", tmp_path / folder, rate) for rate in (0.01, 0.03))
        assert opscope.compare(tmp_path / "0-0.01", same).verdict == "identical"
        finding = opscope.compare(same, faster).findings[0]
        facts = facts_of(same)
        for call in facts["loop_calls"]:
            call["stack"] = [Path(frame["file"]).name for frame in call["stack"][:1]]
        seen.append((facts, finding.kind, finding.step, finding.op))
    assert seen[0] == seen[1] == seen[2]
    assert seen[0][0]["optimizers"] == [
        {"id": 1, "type": "Descent", "torch_type": None, "defaults": {"lr": 0.01, "decay": 0.9}}
    ]


def test_a_subclass_has_torchs_type_only_with_torchs_step(run: Path) -> None:
    class Renamed(torch.optim.SGD):
        pass

    class Adam(torch.optim.SGD):
        def step(self, closure: Any = None) -> None:
            super().step()

    model = small_model()
    with opscope.record(run):
        for kind in (torch.optim.SGD, Renamed, Adam):
            train(model, kind(model.parameters()), 1)
    facts = facts_of(run)
    types = [(optimizer["type"], optimizer["torch_type"]) for optimizer in facts["optimizers"]]
    assert types == [("SGD", "SGD"), ("Renamed", "SGD"), ("Adam", None)]
    assert [(update["step"], update["optimizer"]) for update in facts["updates"]] == [(0, 1), (1, 2), (2, 3)]


def test_state_has_its_owner_and_key_whatever_they_are_called(tmp_path: Path) -> None:
    plain, odd = (record_descent(tmp_path / name, tmp_path, 0.01, name) for name in ("body", "bag of words"))
    assert facts_of(odd)["optimizer_state"][0] == {
        "name": "mean of gradients of bag of words.weight",
        "key": "mean of gradients",
        "owner": "bag of words.weight",
    }
    assert opscope.compare(plain, odd).verdict == "identical"
    memory = [cli("memory", run, "--json").stdout for run in (plain, odd)]
    modules = [strict_json(text.replace("bag of words", "body"))["devices"][0]["peak"]["modules"] for text in memory]
    assert modules[0] == modules[1]
    state = {module["module"]: module["categories"]["optimizer_state"] for module in modules[0]}
    assert (state["body"], state["head"]) == (160, 32)


def test_state_from_before_the_recorded_steps_has_its_owner(run: Path) -> None:
    model = small_model()
    with opscope.record(run, steps="2:"):
        train(model, torch.optim.SGD(model.parameters(), momentum=0.9), 4)
    owners = [state["owner"] for state in facts_of(run)["optimizer_state"]]
    assert owners == [name for name, _ in model.named_parameters()]


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("way", ["", "aten"])
def test_the_scalers_decision_is_known_for_each_optimizer(
    run: Path, monkeypatch: pytest.MonkeyPatch, fused: bool, way: str
) -> None:
    monkeypatch.setenv("OPSCOPE_DEVICE_DIGEST", way)
    model = small_model()
    optimizers = [torch.optim.Adam(part.parameters(), fused=fused) for part in (model.body, model.head)]
    scaler = torch.amp.GradScaler("cpu")
    with opscope.record(run):
        for step in range(3):
            model.zero_grad()
            scaler.scale(model(torch.randn(5, 4)).mean()).backward()
            if step == 1:
                model.head.bias.grad.fill_(math.inf)
            for optimizer in optimizers:
                scaler.step(optimizer)
            scaler.update()
    decisions = facts_of(run)["scaler_decisions"]
    assert len(decisions) == 6
    assert [(one["step"], one["optimizer"]) for one in decisions if one["skipped"]] == [(1, 2)]
    assert opscope.vitals(run)["rank 0"]["Training.skipped_steps"] == "1"
    assert len(recorded_ops(run, "--op", "_local_scalar_dense", "--steps", 1)) == (0 if fused else 4)


def test_each_call_has_its_mode_its_ops_and_what_it_returned(run: Path) -> None:
    model = small_model()
    model.act.eval()
    with opscope.record(run):
        model(torch.randn(5, 4))
        output = model.eval()(torch.randn(3, 4))
    calls = facts_of(run)["module_calls"]
    assert [(call["module"], call["training"], call["outermost"], shapes(call)) for call in calls] == [
        ("body", True, False, [[5, 8]]),
        ("act", False, False, [[5, 8]]),
        ("head", True, False, [[5, 1]]),
        ("Sequential", True, True, [[5, 1]]),
        ("body", False, False, [[3, 8]]),
        ("act", False, False, [[3, 8]]),
        ("head", False, False, [[3, 1]]),
        ("Sequential", False, True, [[3, 1]]),
    ]
    assert calls[-1]["outputs"][0]["statistics"]["mean"] == pytest.approx(output.mean().item())
    modules = {op["op_id"]: op["module"] for op in recorded_ops(run)}
    for call in calls[:3]:
        assert {modules[op] for op in range(call["first_op"], call["last_op"] + 1)} == {call["module"]}


@dataclasses.dataclass
class Prediction:
    mean: Tensor
    spread: Tensor


class Returns(nn.Module):
    def __init__(self, pack: Any) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))
        self.pack = pack

    def forward(self, x: Tensor) -> Any:
        return self.pack(x * self.scale)


@pytest.mark.parametrize(
    ("pack", "expected"),
    [
        (lambda x: (x, None, [{"sum": x.sum()}]), [[2, 3], []]),
        (lambda x: Prediction(x.mean(0), x[0]), [[3], [3]]),
        (lambda x: TwoTensor(x, x + 1), [[2, 3], [2, 3]]),
        (lambda x: x.sum().item(), []),
    ],
)
def test_tensors_are_found_in_whatever_is_returned(run: Path, pack: Any, expected: list[list[int]]) -> None:
    with opscope.record(run), torch.no_grad():
        Returns(pack)(torch.ones(2, 3))
    (call,) = facts_of(run)["module_calls"]
    assert shapes(call) == expected


def with_unused_nan(x: Tensor) -> Tensor:
    (-x).sqrt()
    return x


def with_nan_that_is_also_used(x: Tensor) -> tuple[Tensor, Tensor]:
    root = (-x).sqrt()
    return root.nan_to_num(), root


@pytest.mark.parametrize(
    ("pack", "findings"),
    [(with_unused_nan, 0), (with_nan_that_is_also_used, 1), (lambda x: (-x).sqrt().numpy(), 1)],
)
def test_diagnose_goes_by_what_the_model_returned(run: Path, pack: Any, findings: int) -> None:
    with opscope.record(run), torch.no_grad():
        Returns(pack)(torch.ones(2, 3))
    assert len(opscope.diagnose(run).findings) == findings


def test_calls_are_seen_of_classes_that_are_new_or_were_traced(run: Path) -> None:
    with opscope.record(run):

        class Late(nn.Module):
            def __init_subclass__(cls, flavour: str = "") -> None:
                super().__init_subclass__()

            def forward(self, x: Tensor) -> Tensor:
                return x.exp()

        class Later(Late, flavour="any"):
            pass

        model = Later()
        model(torch.ones(1))
        torch.fx.symbolic_trace(model)
        for size in (2, 3):
            model(torch.ones(size))
    assert [shapes(call) for call in facts_of(run)["module_calls"]] == [[[1]], [[2]], [[3]]]
    assert "__init_subclass__" not in vars(nn.Module)


def test_watching_calls_shows_in_no_traceback_mode_or_fast_path(run: Path) -> None:
    class Spy(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            functions.append(function)
            return function(*args, **(kwargs or {}))

    def look() -> tuple[list[str], list[Any]]:
        with Spy():
            model(batch)
        with pytest.raises(RuntimeError) as error:
            model(batch.t())
        return [entry.name for entry in error.traceback], functions

    model, batch, functions = small_model(), torch.ones(5, 4), []
    layer = nn.TransformerEncoderLayer(4, 2, batch_first=True).eval()
    alone = look()
    functions = []
    with opscope.record(run), torch.no_grad():
        assert look() == alone
        layer(batch[None])
    assert recorded_ops(run, "--op", "_transformer_encoder_layer_fwd")
    assert [shapes(call) for call in facts_of(run)["module_calls"] if call["outermost"]] == [[[5, 1]], [], [[1, 5, 4]]]


def test_a_transformer_with_checkpoints(run: Path) -> None:
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=50, hidden_size=16, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2, use_cache=False
    )
    model = LlamaForCausalLM(config)
    model.gradient_checkpointing_enable()
    optimizer = torch.optim.AdamW(model.parameters())
    tokens = torch.randint(50, (2, 6))
    with opscope.record(run):
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
    facts = facts_of(run)
    (outermost,) = (call for call in facts["module_calls"] if call["outermost"])
    assert (outermost["module"], outermost["training"], shapes(outermost)) == (
        "LlamaForCausalLM",
        True,
        [[], [2, 6, 50]],
    )
    recomputed = [shapes(call) for call in facts["module_calls"] if call["module"] == "model.layers.0.self_attn"]
    assert recomputed == [[[2, 6, 16]]] * 2
    assert facts["updates"][0]["groups"][0]["parameters"] == [name for name, _ in model.named_parameters()]


def test_the_first_releases_recording_has_what_can_be_derived() -> None:
    facts = facts_of(REPOSITORY / "tests" / "fixtures" / "format-1")
    (optimizer,) = facts["optimizers"]
    assert (optimizer["type"], optimizer["defaults"]["lr"]) == ("SGD", 0.1)
    assert (facts["filters"]["end_step"], facts["updates"], facts["module_calls"]) == (None, [], [])
