"""The report of a real model opens on the model, and shows a comparison's error along its modules and tokens."""

import re

import torch
from playwright.sync_api import expect
from programs import reinforced
from report_support import data_of, records, report_of

import opscope


def test_it_opens_on_the_trained_call(run, visit):
    model = reinforced.policy()
    with opscope.record(run):
        reinforced.step(model)
    page = visit(report_of(run))
    page.locator("#graph").scroll_into_view_if_needed()
    expect(page.locator(".item.selected")).to_contain_text("LlamaForCausalLM")
    expect(page.get_by_role("button", name="+ embed_tokens")).to_be_in_viewport()
    expect(page.get_by_role("button", name=f"+ {reinforced.NEW_TOKENS} calls without gradients")).to_have_count(1)
    assert page.locator("#graph .item").count() < 40


def test_the_error_is_shown_at_its_module_and_tokens(run, tmp_path, visit):
    model, tokens = reinforced.policy(), torch.arange(24).view(2, 12)
    with torch.no_grad():
        with opscope.record(run):
            model(tokens)
        late = 1 + (torch.arange(12) >= 8).view(12, 1)
        model.model.layers[1].mlp.act_fn.forward = lambda x: torch.nn.functional.silu(x) * late
        with opscope.record(tmp_path / "other"):
            model(tokens)
    file = report_of(run, tmp_path / "other")
    forward = data_of(file)["forward"]
    assert [row["module"] for row in records(forward["modules"]) if row["is_finding"]] == ["model.layers.1.mlp"]
    errors = {(row["sequence"], row["position"]): row["error"] > row["expected"] for row in records(forward["tokens"])}
    assert errors == {(sequence, position): position >= 8 for sequence in range(2) for position in range(12)}
    readouts = visit(file).locator("#errors .readout")
    expect(readouts.nth(0)).to_contain_text(re.compile(r"^model.layers.1.mlp: [\d.]+%"))
    expect(readouts.nth(1)).to_contain_text(re.compile(r"^Position (8|9|10|11) of sequence \d: 50%"))
