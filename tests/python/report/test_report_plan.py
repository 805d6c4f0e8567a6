"""The planner's page, in Chromium."""

import json
from pathlib import Path

from playwright.sync_api import expect
from support import cli, strict_json

import opscope

LAYERS = Path(__file__).parents[1] / "plan" / "samples" / "layers.json"
PIPELINE = ["--stages", 4, "--chunks", 2, "--micro-batches", 8]


def test_plan_shows_each_layout(tmp_path, visit):
    file = tmp_path / "plan.html"
    job = ["llama-3.1-8b", "--gpus", 16, "--hardware", "h100", "--seq", 4096, "--global-batch", 32, "--pp", "2,4"]
    plans = strict_json(cli("plan", *job, "--json", "-o", file).stdout)["plans"]
    page = visit(file)
    rows = page.locator("#layouts tbody tr")
    expect(rows).to_have_count(len(plans))
    for row, plan in zip(rows.all(), plans, strict=True):
        expect(row).to_contain_text(f"{plan['reserved'] / 2**30:.1f} GiB")
        row.get_by_role("button").press("Enter")
        expect(page.locator("#stages tbody tr")).to_have_count(plan["settings"]["pp"])
        expect(page.locator("#timeline .tasks").first).to_be_visible()


def test_balance_shows_every_task_beside_the_even_split(tmp_path, visit):
    layers, file = tmp_path / "layers.json", tmp_path / "balance.html"
    layers.write_text(json.dumps({**json.loads(LAYERS.read_text()), "name": "</script><img src=x>"}))
    cli("balance", layers, *PIPELINE, "--memory", 56000, "-o", file)
    page = visit(file)
    expect(page.locator("h1")).to_contain_text("</script><img src=x>: 16 layers")
    assert page.locator("#layouts button").all_inner_texts() == ["plan", "even split"]
    page.get_by_label("Zoom").select_option("4")
    expect(page.locator("#timeline .task")).to_have_count(4 * 2 * 8 * 2)
    widths = page.locator("#layouts .bar").nth(2).evaluate("(bar) => [...bar.children].map((part) => part.style.width)")
    assert round(sum(float(width.rstrip("%")) for width in widths)) == 100


def test_says_when_nothing_fits(tmp_path, visit):
    cli("balance", LAYERS, *PIPELINE, "--memory", 10, "-o", tmp_path / "balance.html", expect=1)
    expect(visit(tmp_path / "balance.html").locator("main")).to_contain_text("Nothing fits")
    opscope.estimate("llama-3.1-70b", gpus=1).save(tmp_path / "estimate.html")
    expect(visit(tmp_path / "estimate.html").locator("#layouts")).to_contain_text("does not fit")


def test_a_long_timeline_is_cut(tmp_path, visit):
    file = tmp_path / "estimate.html"
    result = opscope.estimate("llama-3.1-70b", gpus=64, tp=8, pp=8, global_batch=8192, micro_batch=1)
    result.save(file)
    assert file.stat().st_size < 10e6
    expect(visit(file).locator("#timeline")).to_contain_text("The first 120,000 of 131,072 tasks")
    assert result._repr_html_().startswith("<iframe")
