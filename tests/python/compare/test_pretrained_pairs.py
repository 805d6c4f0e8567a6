"""Two programs that should compute the same with a pretrained model: ports, caches, padding, packing, quantization."""

import contextlib
import copy
import functools
import runpy
from typing import NamedTuple

import pytest
import torch
import torch.nn.functional as F
from support import PROGRAMS
from torch import nn
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.pytorch_utils import Conv1D

import opscope

ports = runpy.run_path(str(PROGRAMS / "ports.py"))

TEXTS = [
    "The job failed after nine days on two hundred machines, and nobody knew why until a student read the logs of "
    "the first night.",
    "When the river rose in spring, the ferry stayed tied up and the children had to walk to school.",
]
# Decoding reads PROMPT tokens at once. A late fault begins with the token at position ONSET.
PROMPT, ONSET, GENERATED = 20, 23, 6
DTYPES = ["float32", "bfloat16"]


class Model(NamedTuple):
    name: str
    options: dict
    layers: str
    attention: str
    activation: str
    faulty_layer: int


MODELS = {
    "gpt2": Model(
        ports["GPT2"], {"attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0}, "transformer.h", "attn", "act", 3
    ),
    "smol6": Model(ports["SMOLLM2"], {"num_hidden_layers": 6}, "model.layers", "self_attn", "act_fn", 3),
    "smol30": Model(ports["SMOLLM2"], {}, "model.layers", "self_attn", "act_fn", 17),
}


class Case(NamedTuple):
    model: str
    dtype: str
    pair: str
    fault: str | None = None

    def __str__(self):
        return "-".join(filter(None, self))

    @property
    def culprit(self):
        """The candidate's module that holds the fault."""
        model = MODELS[self.model]
        if self.pair == "port":
            return f"blocks.{model.faulty_layer}.{ports['FAULTS'][self.fault]}"
        layer = f"{model.layers}.{model.faulty_layer}"
        if self.pair == "quantized":
            return layer
        return f"{layer}.{'mlp' if self.fault.endswith('activation') else model.attention}"


def cases(pair, *faults, models=("gpt2", "smol6"), dtypes=DTYPES):
    return [Case(model, dtype, pair, fault) for model in models for dtype in dtypes for fault in faults or [None]]


HEALTHY = [case for pair in ("port", "cache", "generate", "padding", "packing", "training") for case in cases(pair)]
HEALTHY += cases("port", models=["smol30"])
FAULTY = [
    *cases("port", "scale", "not_causal", "activation"),
    *cases("port", "tiled_heads", models=["smol6"]),
    *cases("port", "activation", models=["smol30"]),
    *cases("cache", "scale", "activation"),
    *cases("generate", "scale", "activation"),
    *cases("padding", "no_mask", "activation"),
    *cases("packing", "no_mask", "activation"),
]
MISCONVERTED = cases("port", "transposed", "not_loaded") + cases("port", "up_before_gate", models=["smol6"])
LATE = cases("cache", "window", "late_activation") + cases("generate", "window")
QUANTIZED = cases("quantized", "fake", "int8")


@functools.cache
def library(model, dtype):
    loaded = AutoModelForCausalLM.from_pretrained(MODELS[model].name, dtype=dtype, **MODELS[model].options)
    for module in loaded.modules():
        if isinstance(module, Conv1D) and dtype == "bfloat16":
            # The same matrix, stored by columns: a CPU without bfloat16 instructions multiplies it ten times as fast.
            module.weight.data = module.weight.data.T.contiguous().T
    return loaded


@functools.cache
def sentences(model):
    tokenizer = AutoTokenizer.from_pretrained(MODELS[model].name)
    return [tokenizer(text, return_tensors="pt")["input_ids"] for text in TEXTS]


# Each way to run a model returns the logits of its real tokens, so that a pair can also be checked without opscope.


def separately(model, sequences):
    return [model(tokens, use_cache=False).logits[0] for tokens in sequences]


def ported(model, sequences):
    return [model(tokens)[0] for tokens in sequences]


def decoded(model, sequences):
    (tokens,) = sequences
    logits, cache = [], None
    for piece in (tokens[:, :PROMPT], *tokens[:, PROMPT:].split(1, 1)):
        output = model(piece, cache=cache, use_cache=True)
        logits.append(output.logits[0])
        cache = output.cache
    return logits


def left_padded(model, sequences):
    def padded(rows):
        return nn.utils.rnn.pad_sequence([row[0] for row in rows], batch_first=True, padding_side="left")

    mask = padded(map(torch.ones_like, sequences))
    positions = (mask.cumsum(1) - 1).clamp(min=0)
    logits = model(padded(sequences), attention_mask=mask, position_ids=positions, use_cache=False).logits
    return [row[-tokens.shape[1] :] for row, tokens in zip(logits, sequences, strict=True)]


def packed(model, sequences):
    # transformers makes the block-diagonal mask from positions that restart.
    positions = torch.cat([torch.arange(tokens.shape[1]) for tokens in sequences])[None]
    return [model(torch.cat(sequences, 1), position_ids=positions, use_cache=False).logits[0]]


def generated(model, prompt):
    """The prompt with a sampled continuation, as in a rollout of reinforcement learning."""
    torch.manual_seed(0)
    options = {"do_sample": True, "min_new_tokens": GENERATED, "max_new_tokens": GENERATED, "pad_token_id": 0}
    return model.generate(prompt, attention_mask=torch.ones_like(prompt), **options)


def trained(model, sequences):
    (tokens,) = sequences
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=1e-4)
    with torch.enable_grad():
        if hasattr(model, "config"):
            output = model(tokens, labels=tokens, use_cache=False)
            logits, loss = output.logits, output.loss
        else:
            logits = model(tokens)
            loss = F.cross_entropy(logits[0, :-1].float(), tokens[0, 1:])
        loss.backward()
    optimizer.step()
    return [logits[0].detach()]


@contextlib.contextmanager
def planted(case):
    """The library's model, with the case's fault in one layer."""
    model = library(case.model, case.dtype)
    if case.fault is None:
        yield model
        return
    module, activation = model.get_submodule(case.culprit), MODELS[case.model].activation
    forward, seen = module.forward, 0

    def without_mask(*arguments, **options):
        return forward(*arguments, **options | {"attention_mask": None})

    def with_window(hidden_states, **options):
        nonlocal seen
        seen += hidden_states.shape[1]
        if seen > ONSET:
            options["attention_mask"] = (torch.arange(seen) >= seen - ONSET).view(1, 1, 1, seen)
        return forward(hidden_states, **options)

    def with_late_activation(x):
        nonlocal seen
        seen += x.shape[1]
        if seen > ONSET:
            patch.setitem(module._modules, activation, relu)
        return forward(x)

    relu = nn.ReLU()
    with pytest.MonkeyPatch.context() as patch:
        if case.fault == "scale":
            patch.setattr(module, "scaling", module.scaling * 1.5)
        elif case.fault == "activation":
            patch.setitem(module._modules, activation, relu)
        else:
            faults = {"no_mask": without_mask, "window": with_window, "late_activation": with_late_activation}
            patch.setitem(vars(module), "forward", faults[case.fault])
        yield model


def rounded(weight, bits):
    """Whole numbers, and a scale for each row."""
    scale = weight.float().abs().amax(1, keepdim=True) / (2 ** (bits - 1) - 1)
    return (weight / scale).round().to(torch.int8), scale.to(weight.dtype)


class Int8Linear(nn.Module):
    def __init__(self, weight, bias, bits):
        super().__init__()
        codes, scale = rounded(weight, bits)
        self.codes, self.scale, self.bias = nn.Buffer(codes.contiguous()), nn.Buffer(scale), bias

    def forward(self, x):
        return F.linear(x, self.codes.to(x.dtype) * self.scale, self.bias)


def quantized(case):
    """A copy whose layers have weights of 8 bits, but for one with 3. As is usual, the head stays as it is."""
    model, layout = copy.deepcopy(library(case.model, case.dtype)), MODELS[case.model]
    for index, layer in enumerate(model.get_submodule(layout.layers)):
        bits = 3 if index == layout.faulty_layer else 8
        for name, module in list(layer.named_modules()):
            if isinstance(module, nn.Linear | Conv1D):
                weight = module.weight.T if isinstance(module, Conv1D) else module.weight
                if case.fault == "int8":
                    layer.set_submodule(name, Int8Linear(weight, module.bias, bits))
                else:
                    weight.copy_(torch.mul(*rounded(weight, bits)))
    return model


class Pairs:
    """Records cases below a folder, and each reference once."""

    def __init__(self, folder):
        self.folder, self.references = folder, {}

    def run(self, name, program, *arguments):
        with opscope.record(self.folder / name):
            return program(*arguments)

    def reference(self, case, sequences):
        training = case.pair == "training"
        key = (case.model, case.dtype, training, str([tokens.tolist() for tokens in sequences]))
        if key not in self.references:
            model, name = library(case.model, case.dtype), f"{case}.ref"
            self.run(name, *((trained, copy.deepcopy(model)) if training else (separately, model)), sequences)
            self.references[key] = self.folder / name
        return self.references[key]

    @torch.no_grad()
    def record(self, case):
        """The folders of the reference and the candidate."""
        name, model = f"{case}.cand", library(case.model, case.dtype)
        sequences = sentences(case.model)[: None if case.pair in ("padding", "packing") else 1]
        if case.pair == "port":
            self.run(name, ported, ports["port"](model, case.fault, MODELS[case.model].faulty_layer), sequences)
        elif case.pair == "training":
            self.run(name, trained, copy.deepcopy(ports["port"](model)), sequences)
        elif case.pair == "quantized":
            self.run(name, separately, quantized(case), sequences)
        else:
            with planted(case) as model:
                if case.pair == "generate":
                    sequences = [self.run(name, generated, model, sequences[0][:, :PROMPT])]
                else:
                    program = {"cache": decoded, "padding": left_padded, "packing": packed}[case.pair]
                    self.run(name, program, model, sequences)
        return self.reference(case, sequences), self.folder / name


@pytest.fixture(scope="module")
def compare(tmp_path_factory):
    pairs = Pairs(tmp_path_factory.mktemp("pairs"))
    yield lambda case: opscope.compare(*pairs.record(case))
    # The worker goes on to other files.
    library.cache_clear()


def finding_in_culprit(case, result):
    assert result.verdict == "diverges", result
    first = result.findings[0]
    assert f"{first.module}.".startswith(f"{case.culprit}."), result
    return first


@pytest.mark.parametrize("case", HEALTHY, ids=str)
def test_a_healthy_pair_agrees(case, compare):
    result = compare(case)
    assert result.verdict in ("identical", "within_rounding"), result


@pytest.mark.parametrize("case", FAULTY, ids=str)
def test_a_fault_is_found_in_its_layer(case, compare):
    finding_in_culprit(case, compare(case))


@pytest.mark.parametrize("case", MISCONVERTED, ids=str)
def test_a_wrongly_converted_weight_is_named(case, compare):
    result = compare(case)
    first = finding_in_culprit(case, result)
    assert first.kind == "weights", result
    weight = f"blocks.{MODELS[case.model].faulty_layer}.{ports['SPOILED'][case.fault]}"
    assert weight in first.details["explanation"], result


@pytest.mark.parametrize("case", LATE, ids=str)
def test_the_first_token_that_differs_is_named(case, compare):
    result = compare(case)
    assert finding_in_culprit(case, result).details["token"]["position"] == ONSET, result


@pytest.mark.parametrize("case", QUANTIZED, ids=str)
def test_the_layer_that_is_quantized_too_coarsely_is_named(case, compare):
    result = compare(case)
    assert finding_in_culprit(case, result).kind == "quantization", result
