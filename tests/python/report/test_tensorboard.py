"""The event files, as TensorBoard's own reader and Markdown see them."""

import html
import math
import subprocess
import sys
import time

import pytest
import torch
from report_support import train
from support import OPSCOPE, PROGRAMS, REPOSITORY, cli, strict_json, write_script
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugin_util import markdown_to_safe_html

import opscope

PYTHON = {"OPSCOPE_PYTHON": sys.executable}


def read(folder):
    return EventAccumulator(str(folder), size_guidance={"scalars": 0, "tensors": 0}).Reload()


def curve(events, tag):
    return {event.step: event.value for event in events.Scalars(tag)} if tag in events.Tags()["scalars"] else {}


def diagnoses(events):
    found = events.Tensors("opscope/diagnosis") if events.Tags()["tensors"] else []
    return [event.tensor_proto.string_val[0].decode() for event in found]


def test_the_curves_are_the_programs_own(run, tmp_path):
    before = time.time()
    losses, norms = zip(*train(run, steps=5, scaler=torch.amp.GradScaler("cpu", init_scale=8.0)), strict=True)
    assert "tensorboard --logdir" in cli("tensorboard", run, env=PYTHON).stderr
    events = read(tmp_path / "run-tensorboard/rank-0")
    assert curve(events, "opscope/loss") == pytest.approx(dict(enumerate(losses)))
    assert curve(events, "opscope/gradient_norm") == pytest.approx(dict(enumerate(norms)), rel=1e-5)
    assert curve(events, "opscope/learning_rate") == pytest.approx(dict.fromkeys(range(5), 0.1))
    assert curve(events, "opscope/loss_scale") == dict.fromkeys(range(5), 8)
    layers = [curve(events, tag)[3] for tag in events.Tags()["scalars"] if tag.startswith("layer_gradient_norm/")]
    assert (len(layers), math.hypot(*layers)) == (3, pytest.approx(norms[3], rel=1e-5))
    assert all(before < event.wall_time < time.time() for event in events.Scalars("opscope/loss"))
    assert events.SummaryMetadata("opscope/diagnosis").plugin_data.plugin_name == "text"
    assert diagnoses(events)[0].startswith("    No harmful NaN or Inf (5 steps")


def test_each_rank_is_a_run_and_a_nan_is_told_once(run, tmp_path, monkeypatch):
    for rank in range(2):
        monkeypatch.setenv("RANK", str(rank))
        train(run, nan_step=2 if rank else None)
    first, second = map(read, sorted(opscope.tensorboard(run, tmp_path / "all").iterdir()))
    assert [math.isnan(curve(events, "opscope/loss")[2]) for events in (first, second)] == [False, True]
    assert [bool(curve(events, "layer_gradient_norm/1")) for events in (first, second)] == [True, False]
    assert (["NaN born" in text and "rank 1" in text for text in diagnoses(first)], diagnoses(second)) == ([True], [])
    (alone,) = opscope.tensorboard(run, tmp_path / "one", rank=1).iterdir()
    assert (alone.name, bool(curve(read(alone), "layer_gradient_norm/1"))) == ("rank-1", True)


def test_a_source_line_stays_text(run, tmp_path):
    line = "x.sqrt().sum().backward()  # ``` <img src=x> **[a](b)** &amp;"
    source = f"import torch\nx = torch.nn.Linear(2, 2)(torch.ones(2)) - 9\n{line}\n"
    cli("run", "-o", run, write_script(tmp_path, source), warm=True)
    (text,) = diagnoses(read(opscope.tensorboard(run) / "rank-0"))
    page = markdown_to_safe_html(text)
    assert html.escape(line, quote=False) in page
    assert page.count("<") == len(["pre", "code", "/code", "/pre"])


def test_writing_again_replaces_only_opscopes_own_files(run, tmp_path):
    train(run, steps=5)
    logdir = opscope.tensorboard(run, tmp_path / "board")
    theirs = logdir / "rank-0/events.out.tfevents.1.theirs"
    theirs.touch()
    train(tmp_path / "shorter", steps=2)
    opscope.tensorboard(tmp_path / "shorter", logdir)
    assert [event.step for event in read(logdir / "rank-0").Scalars("opscope/loss")] == [0, 1]
    assert (theirs.exists(), len(list(theirs.parent.iterdir()))) == (True, 2)


def test_a_long_run_keeps_the_layers_of_its_spike(run):
    model = torch.nn.Sequential(torch.nn.Linear(2, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-9)
    with opscope.record(run):
        for step in range(2100):
            optimizer.zero_grad()
            model(torch.full((2,), 500.0 if step == 1503 else 1.0)).sum().backward()
            optimizer.step()
    events = read(opscope.tensorboard(run) / "rank-0")
    layer = curve(events, "layer_gradient_norm/0")
    assert (len(curve(events, "opscope/loss")), len(layer), max(layer, key=layer.get)) == (2100, 1000, 1503)


def test_a_running_job_is_followed_to_its_end(run, tmp_path):
    follow = [OPSCOPE, "tensorboard", run, "--follow", "-o", tmp_path / "board"]
    job = [OPSCOPE, "run", "-o", run, PROGRAMS / "mlp.py", "wait=5"]
    with subprocess.Popen(follow, stderr=subprocess.PIPE, text=True) as follower:
        try:
            assert "waiting for a recording" in follower.stderr.readline()
            with subprocess.Popen(job, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as trainer:
                trainer.stdout.readline()
                deadline, early = time.monotonic() + 120, {}
                while not early and time.monotonic() < deadline and follower.poll() is None:
                    time.sleep(0.2)
                    folder = tmp_path / "board/rank-0"
                    early = curve(read(folder), "opscope/loss") if folder.exists() else {}
                assert follower.poll() is None
                trainer.communicate()
            assert follower.wait(120) == 0
        finally:
            follower.kill()
    events = read(tmp_path / "board/rank-0")
    steps = [step["step"] for step in strict_json(cli("show", run, "--summary", "--json").stdout)["steps"]]
    assert 0 < len(early) < len(steps)
    assert [event.step for event in events.Scalars("opscope/loss")] == steps
    assert diagnoses(events)[-1].startswith(f"    No harmful NaN or Inf ({len(steps)} steps")


def test_mistakes_are_named_and_write_nothing(run, tmp_path):
    train(run)
    (tmp_path / "file").touch()
    (tmp_path / "hidden").mkdir()
    (tmp_path / "hidden/tensorboard.py").write_text("raise ImportError('absent')")
    before = sorted(tmp_path.rglob("*"))
    for arguments, environment, message in [
        ([tmp_path / "nothing"], {}, "nothing"),
        ([run, "--rank", 3], {}, "has no rank 3"),
        ([run, "-o", run], {}, "the recording itself"),
        ([run, "-o", tmp_path / "file"], {}, "cannot write in"),
        ([REPOSITORY / "tests/python/dumps/fixtures/fp32", "-o", tmp_path / "board"], {}, "has no curves"),
        ([run], {"PYTHONPATH": str(tmp_path / "hidden"), "PYTHONDONTWRITEBYTECODE": "1"}, "pip install tensorboard"),
    ]:
        said = cli("tensorboard", *arguments, env=PYTHON | environment, expect=2).stderr
        assert message in said and "Traceback" not in said
    assert sorted(tmp_path.rglob("*")) == before
