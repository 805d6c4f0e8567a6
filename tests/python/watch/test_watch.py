"""What watching keeps and when, and that the job is none the worse for it."""

import gc
import math
import random
import resource
import stat
import weakref

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support import cli, strict_json
from torch import nn
from torch.utils import data
from watch_support import contents_of, kept_files

import opscope


def train(spoil=lambda step, x: x, steps=12, scaler=None, after_backward=lambda step, model: None):
    """Returns the state before each step, and after the last."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8, affine=False), nn.Dropout(0.1), nn.Linear(8, 1))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    scaler = scaler or torch.amp.GradScaler("cpu", enabled=False)
    states = []
    for step, x in enumerate(data.DataLoader(torch.rand(steps * 8, 4), 8, shuffle=True)):
        states.append({name: one.clone() for name, one in model.state_dict().items()})
        x = spoil(step, x)
        optimizer.zero_grad()
        scaler.scale((model(x) - x.sum(1, keepdim=True)).square().mean()).backward()
        after_backward(step, model)
        scaler.step(optimizer)
        scaler.update()
    return [*states, model.state_dict()]


def times(factors):
    return lambda step, x: x * factors.get(step, 1)


def kept_steps(run):
    return [int(file.stem.removeprefix("kept-")) for file in kept_files(run)]


def test_a_healthy_job_has_a_summary_and_vitals_and_nothing_else(run):
    with opscope.record(run, watch=True):
        train()
    diagnosis = opscope.diagnose(run)
    assert diagnosis.text().startswith("No harmful NaN or Inf in the loss or the gradients (12 steps watched).")
    assert (diagnosis.to_dict()["partial"], diagnosis.to_dict()["ops"], kept_files(run)) == (True, 0, [])
    assert opscope.vitals(run)["rank 0"]["Dataloader.batches"] == "12"
    assert "watching found no bad step" in cli("replay", run, expect=2).stderr


def test_the_summary_is_that_of_a_full_recording(tmp_path):
    figures = []
    for watch in (False, True):
        with opscope.record(tmp_path / str(watch), watch=watch) as run:
            train(after_backward=lambda _, model: nn.utils.clip_grad_norm_(model.parameters(), 1e-3))
        steps = strict_json(cli("show", run, "--summary", "--json").stdout)["steps"]
        figures.append([number for step in steps for number in (step["loss"], step["gradient_norm"])])
    assert len(figures[0]) == 24 and figures[1] == pytest.approx(figures[0], rel=1e-5)


def test_the_state_is_kept_as_the_step_found_it_and_for_its_owner_alone(run):
    with opscope.record(run, watch=True):
        states = train(times({7: math.nan}))
    (file,) = kept_files(run)
    assert (file.name, stat.S_IMODE(file.stat().st_mode)) == ("kept-00000007.safetensors", 0o600)
    kept = load_file(file)
    assert all(torch.equal(kept[f"Sequential.{name}"], one) for name, one in states[7].items())
    assert states[8]["1.running_mean"].isnan().all()
    (finding,) = opscope.diagnose(run).findings
    assert (finding.kind, finding.step, opscope.diagnose(run).to_dict()["kept_step"]) == ("nan", 7, 7)


def test_nothing_is_kept_without_the_option(run):
    with opscope.record(run):
        train(times({7: math.nan}))
    assert not list(run.rglob("*.safetensors"))
    assert "recorded without --watch" in cli("replay", run, expect=2).stderr


def test_results_and_random_streams_keep_their_bits(run):
    def outcome():
        random.seed(1)
        np.random.seed(1)
        last = train(times({7: 1e3}))[-1]
        return [one.tolist() for one in last.values()], torch.rand(()).item(), random.random(), np.random.rand()

    expected = outcome()
    with opscope.record(run, watch=True):
        assert outcome() == expected
    assert kept_steps(run) == [7]


def test_an_early_spike_leaves_room_for_the_nan(run):
    with opscope.record(run, watch=True):
        train(times({7: 1e3, 50: 1e5, 60: math.nan}), steps=64)
    assert (kept_steps(run), opscope.diagnose(run).to_dict()["kept_step"]) == ([7, 60], 60)
    assert "has steps 7, 60" in cli("replay", run, "--step", 50, expect=2).stderr


def test_a_spike_after_a_jump_of_the_rate_is_put_down_to_that(run):
    torch.manual_seed(0)
    model = nn.Linear(4, 1)
    optimizer = torch.optim.AdamW(model.parameters())
    with opscope.record(run, watch=True):
        for step in range(43):
            optimizer.param_groups[0]["lr"] = 30 if step == 40 else 1e-3
            optimizer.zero_grad()
            (model(torch.rand(64, 4)) - 1).square().mean().backward()
            optimizer.step()
    (spike,) = opscope.diagnose(run).findings
    assert (spike.cause, spike.step, kept_steps(run)) == ("learning_rate", 40, [41])
    assert "from 0.001 to 30 in step 40" in " ".join(opscope.diagnose(run).text().split())


def test_other_commands_say_that_the_job_was_only_watched(run, tmp_path):
    with opscope.record(run, watch=True):
        train(times({5: math.nan}))
    for words, status in (
        (["graph", "-o", tmp_path / "graph.dot"], 2),
        (["memory"], 2),
        (["precision"], 2),
        (["show"], 0),
    ):
        assert "was only watched" in cli(*words, run, expect=status).stderr
    assert "opscope replay" in opscope.diagnose(run).text()
    kept_files(run)[0].unlink()
    assert "opscope replay" not in opscope.diagnose(run).text()


def test_overflows_that_the_scaler_cures_do_not_count(run):
    with opscope.record(run, watch=True):
        states = train(scaler=torch.amp.GradScaler("cpu", init_scale=2.0**127), spoil=lambda step, x: x * 10)
    assert torch.equal(states[0]["0.weight"], states[3]["0.weight"])
    assert (opscope.diagnose(run).findings, kept_files(run)) == ([], [])


def train_with_singular_gradient(steps, scaler, repair=False):
    weight = nn.Parameter(torch.zeros(3))
    optimizer = torch.optim.SGD([weight], lr=0)
    for _ in range(steps):
        optimizer.zero_grad()
        scaler.scale(weight.sqrt().sum() + 1).backward()
        if repair:
            weight.grad.nan_to_num_(0, 0, 0)
        scaler.step(optimizer)
        scaler.update()


def test_an_overflow_counts_once_no_scale_is_left_to_try(run):
    with opscope.record(run, watch=True):
        train_with_singular_gradient(40, torch.amp.GradScaler("cpu"))
    assert [(one.kind, one.step) for one in opscope.diagnose(run).findings] == [("inf", 33)]


def test_a_gradient_that_the_program_repairs_does_not_count(run):
    with opscope.record(run, watch=True):
        train_with_singular_gradient(3, torch.amp.GradScaler("cpu", enabled=False), repair=True)
    assert (opscope.diagnose(run).findings, kept_files(run)) == ([], [])


def test_an_update_by_hand_comes_after_the_keeping(run):
    model = nn.Linear(2, 1)
    weights = []
    with opscope.record(run, watch=True):
        for step in range(5):
            weights.append(model.weight.detach().clone())
            model(torch.full((1, 2), math.nan if step == 3 else 1.0)).sum().backward()
            with torch.no_grad():
                model.weight -= 0.01 * model.weight.grad
            model.zero_grad()
    assert torch.equal(load_file(*kept_files(run))["Linear.weight"], weights[3])


def test_a_large_batch_that_the_program_overwrites_is_kept_as_it_came(run):
    model = nn.Linear(2**18, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    with opscope.record(run, watch=True):
        for step, x in enumerate(data.DataLoader(torch.ones(12, 2**18), 2)):
            model(x.mul_(math.nan if step == 4 else 2)).sum().backward()
            optimizer.step()
    (file,) = kept_files(run)
    kind, leaf = contents_of(file)["batches"][-1]["tree"]
    assert kind == "leaf" and load_file(file)[leaf["name"]].eq(1).all()


def test_a_file_that_cannot_be_written_whole_is_not_left_and_the_job_goes_on(run, capfd):
    model = nn.Linear(2048, 2048)
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with opscope.record(run, watch=True):
        resource.setrlimit(resource.RLIMIT_FSIZE, (8 << 20, limits[1]))
        try:
            for step in range(4):
                model(torch.full((1, 2048), math.nan if step == 2 else 1.0)).sum().backward()
                optimizer.step()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "step 2 could not be kept" in capfd.readouterr().err
    assert (kept_files(run), opscope.vitals(run)["rank 0"]["Training.steps"]) == ([], "4")
    assert [one.step for one in opscope.diagnose(run).findings] == [2]
    assert "could not be kept" in cli("replay", run, expect=2).stderr


def test_it_can_stop_the_job_once_the_step_is_kept(run):
    with pytest.raises(opscope.NonFiniteError) as stop, opscope.record(run, watch=True, stop_on_nan=True):
        train(times({7: math.nan}))
    assert (stop.value.diagnosis.findings[0].step, kept_steps(run)) == (7, [7])


def test_a_model_is_freed_when_it_would_have_been(run):
    gc.disable()
    try:
        with opscope.record(run, watch=True):
            model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
            optimizer = torch.optim.SGD(model.parameters())
            model(torch.rand(4, 4)).sum().backward()
            optimizer.step()
            weight = weakref.ref(model[0].weight)
            del model, optimizer
            assert weight() is None
    finally:
        gc.enable()


def test_a_new_recording_replaces_the_kept_step_too(run):
    for factor in (math.nan, 1):
        with opscope.record(run, watch=True, overwrite=True):
            train(times({7: factor}))
    assert [one.name for one in run.iterdir()] == ["rank-0"] and kept_files(run) == []


@pytest.mark.parametrize("option", [{"every": 2}, {"steps": "1:"}, {"dry_run": True}, {"save_tensors": "mm"}])
def test_options_that_need_ops_are_refused(run, option):
    with pytest.raises(opscope.Error, match="watch"), opscope.record(run, watch=True, **option):
        pass


def test_a_damaged_file_is_named(run):
    with opscope.record(run, watch=True):
        train(times({7: math.nan}))
    (file,) = kept_files(run)
    whole = file.read_bytes()
    changes = [
        (b"twins", b"twine"),
        (b"alternates", b"alternated"),
        (b"float32", b"float64"),
        (b"contents", b"contests"),
    ]
    for damaged in [whole[:-9], *(whole.replace(old, new, 1) for old, new in changes)]:
        assert damaged != whole
        file.write_bytes(damaged)
        assert f"{file} is " in cli("replay", run, expect=2).stderr
