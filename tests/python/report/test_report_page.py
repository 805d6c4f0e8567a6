"""The page of one run or two, in Chromium."""

import json
import os
import re
from pathlib import Path

import pytest
import torch
from playwright.sync_api import expect
from report_support import data_of, report_of, train
from support import REPOSITORY, cli, torchrun, write_script

import opscope

PADDLE_LOGS = Path(__file__).parents[1] / "dumps" / "fixtures"
MARKUP = "</script><img src=x onerror=alert(1)><!--<script>{{data}}&amp;\"'"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    run = tmp_path_factory.mktemp("demo") / "run"
    cli("run", "-o", run, REPOSITORY / "examples" / "left_padding.py", warm=True)
    return report_of(run)


def column(page, name):
    table = page.locator("#ops table").first
    index = table.locator("th").all_inner_texts().index(name) + 1
    return table.locator(f"tbody td:nth-child({index})").all_inner_texts()


def test_the_verdict_and_its_line_come_first(demo, visit):
    page = visit(demo)
    expect(page.locator("h1")).to_have_text("NaN born in the forward pass of step 5, in layers.0 (Attention)")
    expect(page.locator(".blamed")).to_contain_text("weights = scores.softmax(dim=-1)")
    expect(page.locator(".blamed")).to_be_in_viewport()
    expect(page.locator("#verdict dl")).to_contain_text(re.compile("whole row is masked.*masked_fill.*Remedy"))
    assert page.locator("nav a").all_inner_texts() == ["Verdict", "Graph", "Loss", "Memory", "Vitals", "Ops"]


def test_the_graph_opens_at_the_culprit_and_then_module_by_module(demo, visit):
    page = visit(demo)
    panel = page.locator("#graph aside")
    expect(panel).to_contain_text(re.compile("NaN born here.*36 NaN of 1,152.*left_padding.py:19"))
    page.get_by_role("button", name="+ layers.1").click()
    page.get_by_role("button", name="− layers.0").click()  # noqa: RUF001
    page.get_by_role("button", name="+ qkv").click()
    page.locator("#graph").get_by_role("button", name="addmm").click()
    expect(panel).to_contain_text(re.compile(r"layers.1.qkv.*AddmmBackward0.*float32\[96, 96\].*self.qkv\(x\)"))
    expect(panel.locator(".framework").first).to_be_hidden()
    panel.get_by_role("checkbox").check()
    expect(panel.locator(".framework").first).to_be_visible()

    page.get_by_role("button", name="Show in the graph").click()
    expect(page.locator(".item.op.culprit")).to_be_focused()
    expect(page.locator(".item.op.culprit")).to_be_in_viewport()


def test_no_boxes_overlap_when_all_is_open(demo, visit):
    page = visit(demo)
    closed = page.locator("#graph [aria-expanded=false]")
    while closed.count():
        closed.first.dispatch_event("click")
    boxes = page.locator("#graph .item rect").evaluate_all("(all) => all.map((box) => box.getBoundingClientRect())")
    assert len(boxes) > len(data_of(demo)["processes"][0]["graph"]["nodes"]["rows"])
    for i, a in enumerate(boxes):
        for b in boxes[:i]:
            assert (
                a["right"] <= b["left"] or b["right"] <= a["left"] or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]
            )


def test_search_opens_the_modules_around_a_match(demo, visit):
    page = visit(demo)
    search = page.locator("#graph").get_by_role("searchbox")
    search.fill("layers.1.out.WEIGHT")
    search.press("Enter")
    expect(page.locator("#graph aside")).to_contain_text(re.compile(r"layers.1.out.weight.*float32\[32, 32\]"))
    search.fill("nothing like it")
    expect(page.locator("#graph .toolbar")).to_contain_text("No match")


def test_the_keyboard_alone_will_do(demo, visit):
    page = visit(demo)

    def tab_to(selector):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate("(selector) => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab does not reach {selector}")

    tab_to(".item.culprit")
    page.keyboard.press("ArrowUp")
    expect(page.locator("#graph aside .call")).to_contain_text("masked_fill")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="+ layers.0")).to_be_focused()
    tab_to("#steps svg")
    page.keyboard.press("Home")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#steps .readout").first).to_contain_text("Step 1: 3.")
    tab_to("#ops tbody button")
    page.keyboard.press("Enter")
    expect(page.locator("#ops .opened")).to_contain_text("Call stack")


def test_the_op_table_sorts_and_filters(demo, visit):
    page = visit(demo)
    ops = page.locator("#ops")
    ops.get_by_role("searchbox").fill("softmax layers.0")
    ops.get_by_label("Phase").select_option("forward")
    assert column(page, "Step") == [str(step) for step in range(8)]
    ops.get_by_role("checkbox").check()
    ops.get_by_role("button", name="NaN, Inf").click()
    assert column(page, "NaN, Inf") == ["1,152", "1,152", "36"]
    ops.get_by_role("button", name="NaN, Inf").click()
    assert column(page, "NaN, Inf") == ["36", "1,152", "1,152"]


def test_memory_and_vitals(demo, visit):
    page = visit(demo)
    peak = opscope.memory(demo.parent / "run").peak_bytes
    expect(page.locator("#memory .readout")).to_contain_text(f"{peak / 1024:.0f} KiB")
    expect(page.locator("#vitals")).to_contain_text(torch.__version__)
    expect(page.locator("#vitals")).to_contain_text(re.compile(r"peak_resident_bytes[\d.]+ [MG]iB"))
    expect(page.locator("#vitals")).not_to_contain_text("birth")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_follows_the_systems_colours_until_switched(demo, visit, scheme):
    page = visit(demo, color_scheme=scheme)

    def is_dark():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0]) < 128

    assert is_dark() == (scheme == "dark")
    page.get_by_label("Switch between light and dark").click()
    assert is_dark() == (scheme == "light")


def test_fits_a_narrow_window_and_says_the_verdict_without_scripts(demo, visit):
    assert visit(demo, viewport={"width": 400, "height": 800}).evaluate("document.documentElement.scrollWidth") <= 400
    assert "NaN born" in visit(demo, java_script_enabled=False).inner_text("main pre")


def test_two_runs(run, tmp_path, visit):
    train(run)
    train(tmp_path / "other", eps=1e-2)
    page = visit(report_of(run, tmp_path / "other"))
    expect(page.locator("#verdict dl").first).to_contain_text("1e-06 in the reference, 0.01 in the candidate")
    expect(page.locator(".item.op.culprit")).to_contain_text("add")
    expect(page.locator("#steps .readout").first).to_contain_text(re.compile("reference .*, candidate"))
    expect(page.locator("#errors .readout").first).to_contain_text(re.compile("^1: .*%, where .* was expected"))
    expect(page.locator("#errors .readout").last).to_contain_text(
        re.compile("add in 1, forward: .*%, where .* was expected")
    )
    page.get_by_label("Error along the network").press("Enter")
    expect(page.locator("#errors .op-details")).to_contain_text("other=0.01")


def test_equal_runs(run, visit):
    train(run)
    expect(visit(report_of(run, run)).locator(".clear h1")).to_have_text("The runs are bit-identical.")


def test_the_rank_selector_starts_at_the_finding(run, tmp_path, visit, monkeypatch):
    train(tmp_path / "alone")
    for rank in range(3):
        monkeypatch.setenv("RANK", str(rank))
        train(run, nan_step=2 if rank == 1 else None)
    page = visit(report_of(run))
    expect(page.locator("header option:checked")).to_have_text("rank 1")
    page.get_by_label("Rank").select_option(label="rank 2")
    expect(page.locator("#graph h2")).to_have_text("Graph of step 2")
    expect(page.locator(".item.culprit")).to_have_count(0)
    page.get_by_role("button", name="Show in the graph").click()
    expect(page.locator("header option:checked")).to_have_text("rank 1")
    expect(page.locator(".item.op.culprit")).to_contain_text("rsqrt")
    expect(visit(report_of(tmp_path / "alone", run)).locator("#errors")).to_contain_text("No tensor")


def test_a_rank_that_missed_a_collective(run, tmp_path, visit):
    source = """
        import os, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        x = torch.ones(2)
        if dist.get_rank() == 1:
            x.neg(), os.kill(os.getpid(), 9)
        dist.all_reduce(x)
    """
    cli("run", "-o", run, "--", *torchrun(2, write_script(tmp_path, source), warm=True), expect=1)
    page = visit(report_of(run))
    expect(page.locator("h1")).to_contain_text("Rank 1 did not reach the allreduce_")
    expect(page.locator(".blamed")).to_contain_text("x.neg()")
    expect(page.locator("#verdict dl")).to_contain_text(re.compile(r"The others wait at.*all_reduce\(x\)"))


def test_a_leak_comes_before_the_all_clear(run, visit):
    kept = []
    with opscope.record(run):
        for _ in range(8):
            kept.append(torch.ones(10_000))
            opscope.step()
    page = visit(report_of(run))
    expect(page.locator("h1")).to_have_text("Memory grows from step to step")
    expect(page.locator(".blamed")).to_contain_text("kept.append")


def test_a_crash_comes_before_the_all_clear(run, tmp_path, visit):
    cli(
        "run",
        "-o",
        run,
        write_script(tmp_path, "import torch; torch.ones(2) + 1; raise KeyError('<b>')"),
        expect=1,
        warm=True,
    )
    page = visit(report_of(run))
    expect(page.locator("h1")).to_have_text("The program raised KeyError in step 0")
    expect(page.locator("body")).to_contain_text("KeyError: '<b>'")
    expect(page.locator(".clear h1")).to_have_count(0)
    expect(visit(report_of(run, run)).locator("h1")).to_contain_text("The program raised")


def test_sections_without_data_say_so(tmp_path, visit):
    file = tmp_path / "report.html"
    cli("report", PADDLE_LOGS / "fp32", PADDLE_LOGS / "log_of_zero", "-o", file)
    page = visit(file)
    for section, words in {
        "graph": "no graph",
        "steps": "no loss",
        "memory": "No alloc",
        "vitals": "no vitals",
    }.items():
        expect(page.locator(f"#{section}")).to_contain_text(words)
    assert column(page, "Op")


def test_a_long_step_is_opened_in_runs_of_ops(run, visit):
    with opscope.record(run):
        x = torch.ones(1, requires_grad=True)
        for _ in range(8000):
            x = x.neg()
        x.backward()
    page = visit(report_of(run))
    assert page.locator(".item").count() <= 80
    page.get_by_role("button", name="+ ops 1 to").click()
    page.get_by_role("button", name="+ ops 1 to").click()
    assert 0 < page.locator(".item.op").count() <= 40


def test_users_text_stays_text(tmp_path, visit):
    run = tmp_path / os.fsdecode(b"<img src=x>\xff")
    source = f"""
        import opscope, torch
        opscope.set_vital("Mine", "note", {MARKUP!r})
        model = torch.nn.Sequential()
        model.add_module({MARKUP!r}, torch.nn.Linear(1, 1))
        model(torch.ones(1)).mul(0).sub(1).log().backward()  # {MARKUP}
    """
    cli("run", "-o", run, write_script(tmp_path, source, "<b>{{text}}.py"), errors="replace", warm=True)
    opscope.report(run, output=tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    for section in ("verdict", "graph", "vitals", "ops"):
        expect(page.locator(f"#{section}")).to_contain_text(MARKUP)
    assert "<img src=x>" in page.title()
    assert page.locator("img, b").count() == 0
    assert "<b>{{text}}.py" in visit(tmp_path / "report.html", java_script_enabled=False).inner_text("main pre")


def test_results_show_in_a_notebook(run, tmp_path, visit):
    train(run, nan_step=1)
    results = [opscope.diagnose(run), opscope.compare(run, run), opscope.memory(run), opscope.report(run)]
    results.append(opscope.Report(f"{MARKUP}\n{MARKUP}", json.dumps({})))
    notebook = tmp_path / "notebook.html"
    notebook.write_text("<meta charset=utf-8>" + "".join(result._repr_html_() for result in results))
    page = visit(notebook)
    expect(page.locator("strong").first).to_contain_text("NaN born")
    expect(page.locator("pre").last).to_have_text(MARKUP)
    frame = page.frame_locator("iframe")
    frame.get_by_role("link", name="Ops").click()
    expect(frame.locator("#ops")).to_be_focused()
