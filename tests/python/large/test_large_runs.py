"""Runs that are far longer than what is read of them."""

import re
from pathlib import Path

import pytest
import torch
from large_support import LIMITS, NOTE, answer, whole_and_excerpts, without_harmless_steps
from support import cli, strict_json
from torch import nn

import opscope

STEPS = 300
LIMIT = "200KB"


def train(run, change=lambda step, state: None, steps=STEPS, **options):
    """`change` may alter the state at the start of each step, and return a term for the loss."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.1), nn.Tanh(), nn.Linear(8, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    with opscope.record(run, **options):
        state = {"model": model, "optimizer": optimizer, "buffer": torch.ones(4, 3), "kept": []}
        for step in range(steps):
            optimizer.zero_grad()
            state["x"] = torch.randn(16, 4)
            term = change(step, state)
            scores = model(state["x"]).masked_fill(torch.arange(16)[:, None] == 3, -torch.inf)
            loss = scores.softmax(0).square().sum() + model(state["x"]).square().mean() + 1
            (loss if term is None else loss + term).backward()
            optimizer.step()


def late_nan(step, state):
    return (state["x"].abs().mean() - 100 * (step == STEPS - 1)).sqrt()


def nan_halfway(step, state):
    return (state["model"](state["x"]).square().mean() + 1 - 100 * (step == 150)).sqrt()


def stored_early(step, state):
    state["buffer"][step % 3] = torch.rand(3)
    if step == 60:
        state["buffer"][3] = (torch.rand(3) - 2).log()
    return state["buffer"][3 if step == 250 else 0].sum()


def carried_along(step, state):
    state["buffer"] = 0.9 * state["buffer"] + (torch.rand(3) - 2 * (step == 60)).log()
    return state["buffer"].sum() if step == 250 else None


def zero_stored_early(step, state):
    if step == 60:
        state["buffer"] = torch.rand(4, 3).floor()
    return state["model"](state["x"]).mean() * state["buffer"].log().mean() if step == 250 else None


def repaired_in_every_step(step, state):
    labels = (torch.rand(16) - 0.2).sqrt().nan_to_num()
    return (labels.mean() + 1 - 100 * (step == 280)).sqrt()


def read_halfway(step, state):
    (torch.rand(()) - 2 * (step == 150)).sqrt().item()


def spike_halfway(step, state):
    return (state["x"] * (3000 if step == 150 else 1)).square().mean()


def left_in_evaluation(step, state):
    if step in (100, 200):
        state["model"].eval()
        with torch.no_grad():
            state["model"](state["x"])


def rate_falls_halfway(step, state):
    state["optimizer"].param_groups[0]["lr"] = 0.01 * (step < 150)


def rate_falls_at_the_end(step, state):
    state["optimizer"].param_groups[0]["lr"] = 0.01 * (step < STEPS - 20)


def leak(step, state):
    state["kept"].append(state["model"](torch.randn(64, 4)))


def peak_halfway(step, state):
    return state["model"](torch.randn(5000 if step == 150 else 16, 4)).square().mean()


@pytest.mark.parametrize(
    ("change", "born"),
    [
        (late_nan, STEPS - 1),
        (nan_halfway, 150),
        (stored_early, 60),
        (carried_along, 60),
        (zero_stored_early, 250),
        (repaired_in_every_step, 280),
    ],
)
@pytest.mark.parametrize("max_size", ["1GB", "20MB"], ids=["one file", "many files"])
def test_a_nan_is_traced_to_its_birth(change, born, max_size, run):
    train(run, change, max_size=max_size)
    for limit in (*LIMITS, LIMIT):
        whole, excerpts, is_noted = whole_and_excerpts(run, limit)
        assert is_noted and whole["findings"][0]["step"] == born
        assert without_harmless_steps(excerpts) == without_harmless_steps(whole), limit


@pytest.mark.parametrize(
    ("change", "kinds"),
    [
        (spike_halfway, ["spike"]),
        (left_in_evaluation, ["eval_mode"]),
        (rate_falls_halfway, ["zero_rate"]),
        (rate_falls_at_the_end, []),
        (read_halfway, []),
    ],
)
def test_what_only_some_steps_show_is_judged_as_from_all(change, kinds, run):
    train(run, change)
    whole, excerpts, _ = whole_and_excerpts(run, LIMIT)
    assert [finding["kind"] for finding in whole["findings"]] == kinds
    assert without_harmless_steps(excerpts) == without_harmless_steps(whole)


@pytest.mark.parametrize(("number", "kind"), [(-1.0, "nan"), (1e12, "spike")])
def test_the_sample_is_named_as_from_all_steps(number, kind, run):
    rows = torch.rand(STEPS * 4, 3) + 1
    rows[602] = number
    batches = iter(torch.utils.data.DataLoader(rows, 4))
    train(run, lambda step, state: state["model"](state["x"]).square().mean() * next(batches).sqrt().mean())
    for limit in (*LIMITS, LIMIT):
        whole, excerpts, is_noted = whole_and_excerpts(run, limit)
        assert is_noted and [(one["kind"], one["samples"]) for one in excerpts["findings"]] == [(kind, [602])]
        assert excerpts["findings"] == whole["findings"]


def test_an_all_clear_counts_all_steps_and_says_which_were_read(run):
    train(run)
    status, diagnosis = answer("diagnose", run, LIMIT)
    assert (status, diagnosis["verdict"], diagnosis["partial"], diagnosis["steps"]) == (0, "clear", True, STEPS)
    assert diagnosis["ops"] == opscope.diagnose(run).to_dict()["ops"]
    (note,) = diagnosis["warnings"]
    parts = [range(int(first), int(last) + 1) for first, last in re.findall(r"(\d+) to (\d+)", note)]
    assert NOTE in note and parts[0][0] == 0 and parts[-1][-1] == STEPS - 1
    assert sum(map(len, parts)) < STEPS / 4


def test_steps_narrow_a_large_recording_as_a_small_one(run):
    train(run, nan_halfway, max_size="20MB")
    for steps, status in (("20:140", 0), ("100:", 1)):
        whole, excerpts, is_noted = whole_and_excerpts(run, "24KB", "--steps", steps)
        assert is_noted and bool(whole["findings"]) == status
        assert [excerpts[key] for key in ("findings", "steps", "ops")] == [
            whole[key] for key in ("findings", "steps", "ops")
        ]


@pytest.mark.parametrize("harm", ["deleted", "cut", "garbled"])
def test_a_damaged_file_between_the_excerpts_is_told_of(harm, run):
    train(run, max_size="10MB")
    files = sorted(run.glob("rank-0/steps-*"))
    file = files[len(files) // 2]
    data = file.read_bytes()
    if harm == "deleted":
        file.unlink()
    else:
        file.write_bytes(data[:-5000] + (b"" if harm == "cut" else b"?" * 5000))
    whole, excerpts, _ = whole_and_excerpts(run, LIMIT)
    assert whole["warnings"] and excerpts == whole


def test_dropped_steps_are_no_damage(run):
    train(run, late_nan, max_size="1MB")
    whole, excerpts, is_noted = whole_and_excerpts(run, LIMIT)
    assert is_noted and without_harmless_steps(excerpts) == without_harmless_steps(whole)


def test_inference_without_steps_is_read_in_windows(run):
    model = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4))
    with opscope.record(run), torch.no_grad():
        for call in range(2000):
            model(torch.randn(2, 4) / (call != 1200))
    whole, excerpts, is_noted = whole_and_excerpts(run, LIMIT)
    assert is_noted and whole["findings"] and excerpts == whole


@pytest.mark.parametrize("change", [late_nan, stored_early, leak])
def test_the_graph_is_the_same(change, run, tmp_path):
    train(run, change)
    for limit in ("1TB", LIMIT):
        cli("graph", run, "-o", tmp_path / f"{limit}.json", env={"OPSCOPE_READ_LIMIT": limit})
    assert (tmp_path / f"{LIMIT}.json").read_text() == (tmp_path / "1TB.json").read_text()


def test_the_graph_finds_an_op_between_the_excerpts(run, tmp_path):
    train(run)
    (op,) = strict_json(cli("show", run, "--json", "--steps", 123, "--op", "sum").stdout)["ops"][:1]
    cli("graph", run, "--around", op["op_id"], "-o", tmp_path / "graph.json", env={"OPSCOPE_READ_LIMIT": LIMIT})
    assert strict_json((tmp_path / "graph.json").read_text())["step"] == 123


@pytest.mark.parametrize(("change", "status"), [(leak, 1), (peak_halfway, 0), (late_nan, 0)])
@pytest.mark.parametrize("options", [(), ("--steps", "100:200")], ids=["all", "some"])
def test_memory_has_the_same_steps_peak_and_leaks(change, status, options, run):
    train(run, change, max_size="20MB")
    (whole_status, whole), (own_status, excerpts) = (answer("memory", run, one, *options) for one in ("1TB", LIMIT))
    assert (whole_status, own_status) == (status, status)
    for use in (whole, excerpts):
        # The shape of a tensor from a step that was not read is unknown.
        (device,) = use["devices"]
        device["peak"]["largest_tensors"] = [one["bytes"] for one in device["peak"]["largest_tensors"]]
    assert excerpts == whole


def test_the_report_shows_the_step_of_the_birth_or_the_one_asked_for(run, tmp_path):
    train(run, stored_early)
    for options, step in (((), 60), (("--step", 123), 123)):
        cli("report", run, "-o", tmp_path / "report.html", *options, env={"OPSCOPE_READ_LIMIT": LIMIT})
        page = (tmp_path / "report.html").read_text()
        assert f"those in and around step {step}," in page and "the totals are taken from" in page


def test_a_limit_that_is_no_size_is_refused(run):
    train(run, steps=1)
    assert "OPSCOPE_READ_LIMIT" in cli("diagnose", run, env={"OPSCOPE_READ_LIMIT": "much"}, expect=2).stderr


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def test_stop_on_nan_reads_no_more_late_in_a_run_than_early(run):
    counts = []

    def overflow(step, state):
        # The gradient is repaired, so that every step is checked and none does harm.
        if step == 0:
            state["optimizer"].register_step_pre_hook(
                lambda *_: [one.grad.nan_to_num_() for one in state["model"].parameters()] and None
            )
        if step % 100 == 0:
            counts.append(bytes_read())
        return (state["model"](state["x"]) * 0).sqrt().sum()

    train(run, overflow, steps=501, stop_on_nan=True)
    assert {entry["reason"] for entry in opscope.diagnose(run).to_dict()["harmless"]} >= {"gradient_handled"}
    assert 0 < counts[5] - counts[4] < 1.2 * (counts[2] - counts[1])


@pytest.mark.parametrize("change", [stored_early, carried_along, repaired_in_every_step])
def test_stop_on_nan_reads_back_to_the_birth(change, run, monkeypatch):
    monkeypatch.setenv("OPSCOPE_READ_LIMIT", LIMIT)
    with pytest.raises(opscope.NonFiniteError) as raised:
        train(run, change, stop_on_nan=True, max_size="10MB")
    (told,), (found,) = raised.value.diagnosis.findings, answer("diagnose", run, "1TB")[1]["findings"]
    assert [told.details[key] for key in ("step", "stack", "cause", "path")] == [
        found[key] for key in ("step", "stack", "cause", "path")
    ]


def test_stop_on_nan_lets_a_parameter_keep_its_mask(run):
    def hold_inf(step, state):
        if step == 0:
            state["bias"] = nn.Parameter(torch.tensor([0.0, 1.0, -torch.inf]))
            state["optimizer"].add_param_group({"params": [state["bias"]]})
        return state["bias"].softmax(0).square().sum()

    train(run, hold_inf, stop_on_nan=True, max_size="10MB")
    whole, excerpts, _ = whole_and_excerpts(run, LIMIT)
    assert whole["steps"] == STEPS and whole["findings"] == excerpts["findings"] == []
