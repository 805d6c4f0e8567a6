"""Real models, downloaded through transformers."""

import contextlib

import pytest
import torch
from support import line_in, this_line
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

import opscope

TEXTS = ["The job failed after nine days, and nobody knew why.", "A short one."]


def fine_tune(model, context, steps=3, dtype=None):
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2", pad_token="<|endoftext|>")
    batch = tokenizer(TEXTS, padding=True, return_tensors="pt")
    labels = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
    torch.manual_seed(0)
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=1e-5, fused=True)
    losses = []
    with context:
        for _ in range(steps):
            with torch.autocast("cpu", dtype, enabled=dtype is not None):
                loss = model(**batch, labels=labels).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.item().hex())
    return losses


def gpt2(**options):
    return AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", **options)


def test_healthy_fine_tuning_has_no_finding_and_the_same_loss_bits(run):
    assert fine_tune(gpt2(), opscope.record(run)) == fine_tune(gpt2(), contextlib.nullcontext())
    diagnosis = opscope.diagnose(run)
    assert (diagnosis.findings, diagnosis.warnings, diagnosis.to_dict()["steps"]) == ([], [], 3)


class RootActivation(torch.nn.Module):
    LINE = this_line() + 3

    def forward(self, x):
        return (x * (x > 0)).sqrt()


def test_a_fault_planted_in_one_layer_is_named(run):
    model = gpt2()
    model.transformer.h[3].mlp.act = RootActivation()
    fine_tune(model, opscope.record(run), steps=2)
    (finding,) = opscope.diagnose(run).findings
    assert (finding.module, finding.phase, finding.step) == ("transformer.h.3.mlp.act", "backward", 0)
    assert (finding.cause, line_in(finding.details["stack"], __file__)) == ("singular_gradient", RootActivation.LINE)


def test_t5_in_float16_infers_well_and_is_ruined_by_adams_epsilon(run):
    model = AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small").half()
    tokenizer = AutoTokenizer.from_pretrained("google-t5/t5-small")
    batch = tokenizer([f"translate English to German: {TEXTS[1]}"], text_target=["Ein kurzer."], return_tensors="pt")
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    with opscope.record(run):
        with torch.no_grad():
            assert model(**batch).loss.isfinite()
        # Its relative positions take the logarithm of 0.
        assert [entry["op"] for entry in opscope.diagnose(run).harmless] == ["aten::log"]
        assert not opscope.diagnose(run).findings
        model(**batch).loss.backward()
        optimizer.step()
    (finding,) = opscope.diagnose(run).findings
    assert (finding.phase, finding.cause) == ("optimizer", "optimizer_epsilon")


def steady_gpt2(attention):
    return gpt2(attn_implementation=attention, attn_pdrop=0, embd_pdrop=0, resid_pdrop=0)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    fine_tune(steady_gpt2("eager"), opscope.record(folder))
    return folder


@pytest.mark.parametrize(("attention", "dtype"), [("eager", torch.bfloat16), ("sdpa", None), ("sdpa", torch.bfloat16)])
def test_precision_and_attention_kernel_agree(attention, dtype, reference, run):
    fine_tune(steady_gpt2(attention), opscope.record(run), dtype=dtype)
    result = opscope.compare(reference, run)
    assert result.verdict == "within_rounding", result


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize(("layer", "module"), [(0, "attn"), (3, "attn"), (3, "mlp.act")])
def test_a_fault_in_one_bfloat16_layer_comes_first(layer, module, attention, reference, run):
    model = steady_gpt2(attention)
    if module == "attn":
        model.transformer.h[layer].attn.scaling *= 1.4
    else:
        model.transformer.h[layer].mlp.act = torch.nn.ReLU()
    fine_tune(model, opscope.record(run), dtype=torch.bfloat16)
    result = opscope.compare(reference, run)
    found = [(finding.module, finding.step) for finding in result.findings]
    assert found == [(f"transformer.h.{layer}.{module}", 0)], result
