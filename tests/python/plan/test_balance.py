import json
from itertools import pairwise
from xml.etree import ElementTree

import pytest

from opscope import Error
from opscope.planner import balance, estimate, fit_memory

PIPELINE = {"stages": 4, "micro_batches": 8, "memory": 18000}
FLAGS = ["--stages", 4, "--micro-batches", 8, "--memory", 18000]
FIGURES = {"memory_parameter": 1500, "memory_activation": 800, "memory_select_rec": 610, "memory_recompute": 35}
FIGURES |= {"head": 4200, "tail": 5100, "constant": 900}


def layers_of(plan):
    return [sum(cells) for cells in zip(*(sum(rows, start=[]) for rows in plan.values()), strict=True)]  # noqa: RUF017


@pytest.mark.parametrize(
    "schedule",
    ["gpipe", "1f1b", "interleaved", "interleaved-less-memory", "sequence-split", "zero-bubble", "dualpipev"],
)
def test_a_plan_fits_and_scores_the_same_when_given_back(samples, tmp_path, schedule):
    found = balance(samples / "layers.json", schedule=schedule, send_time=3, **PIPELINE)
    assert sum(layers_of(found.plan)) == 16
    assert max(found.stage_peaks) <= 18000
    assert found.lower_bound <= found.iteration_time
    found.save(tmp_path / "plan.json")
    scored = balance(samples / "layers.json", schedule=schedule, send_time=3, plan=tmp_path / "plan.json", **PIPELINE)
    assert scored.iteration_time == found.iteration_time


def test_a_users_plan_is_scored_even_if_it_does_not_fit(samples):
    scored = balance(samples / "layers.json", plan={"NONE": [[4, 4, 4, 4]]}, **PIPELINE)
    assert scored.stage_peaks[:2] == [3000 + 3 * 900 + 2400 + 4 * (3 * 700 + 950), 4 * 2400 + 3 * 4 * 950]
    assert not scored.fits


def test_the_plan_is_written_for_mindformers_and_megatron(command, samples, tmp_path):
    plan = {"NONE": [[2, 0, 1, 2], [1, 2, 2, 1]], "SLCT": [[0, 0, 1, 0], [1, 0, 0, 0]], "FULL": [[1, 2, 0, 0], [0] * 4]}
    given = balance(samples / "layers.json", plan=plan, chunks=2, **PIPELINE)
    assert "offset: [[1, 0, 0, 0], [0, 0, 0, -1]]" in given.render("mindformers")
    assert "select_recompute: [[1, 2, 1, 0], [1, 0, 0, 0]]" in given.render("mindformers")
    assert '"Et*3|tt|tt|tt|tt|tt|tt|tL"' in given.render("megatron")
    given.save(tmp_path / "plan.yaml")
    again = command(
        "balance", samples / "layers.json", *FLAGS, "--chunks", 2, "--plan", "plan.yaml", "--json", status=1
    )
    assert json.loads(again.stdout)["plan"] == plan


def test_when_nothing_fits_it_names_a_budget_that_does(command, samples):
    answer = json.loads(
        command("balance", samples / "layers.json", *FLAGS, "--memory", "8GB", "--json", status=1).stdout
    )
    assert (answer["plan"], answer["is_proved"], answer["budget"]) == (None, True, 8192)
    assert balance(samples / "layers.json", **(PIPELINE | {"memory": answer["enough_memory"]})).fits


@pytest.mark.parametrize("framework", ["megatron", "torchtitan", "mindformers"])
def test_a_model_is_balanced_through_the_estimator(framework):
    settings = {"gpus": 8, "framework": framework, "micro_batches": 16, "memory": "34GiB", "seq": 8192}
    found = balance("llama-3.1-8b", stages=8, **settings)
    assert found.estimate.fits
    assert found.estimate.step_time < estimate("llama-3.1-8b", pp=8, recompute="full", **settings).step_time
    assert found.stage_peaks == pytest.approx([stage["reserved"] / 2**20 for stage in found.estimate.stages])
    assert balance("llama-3.1-8b", stages=8, plan=found.plan, **settings).estimate.step_time == found.estimate.step_time
    assert "# For 8 devices" in found.render(framework)


def test_pictures_show_every_task_and_keep_a_name_as_text(samples):
    layers = json.loads((samples / "layers.json").read_text()) | {"name": "<script>&\x01"}
    found = balance(layers, **PIPELINE)
    svg = ElementTree.fromstring(found.render("svg"))
    assert any(text.startswith("<script>&") for text in svg.itertext())
    assert len(svg.findall("{*}path")) == 4

    events = json.loads(found.render("perfetto"))["traceEvents"]
    tasks = [event for event in events if event["ph"] == "X" and event["pid"] == 1]
    assert len(tasks) == 16
    assert all(first["ts"] + first["dur"] <= second["ts"] for first, second in pairwise(tasks))
    assert tasks[-1]["ts"] + tasks[-1]["dur"] == pytest.approx(1000 * found.iteration_time)
    assert max(event["args"]["MB"] for event in events if event["ph"] == "C") == pytest.approx(max(found.stage_peaks))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("memory_select_rec", "memory_selct_rec", r"layers_description\[2\].memory_selct_rec: unknown key"),
        ('"time": 40', '"time": -40', r"\[1\].time takes a number from 0 up"),
        ('"TAIL"', '"END"', "cannot be 'END'"),
        ('"nb_layer": 13', '"nb_layer": 0', "nb_layer takes a whole number from 1 up"),
    ],
)
def test_a_bad_description_is_refused(edited, old, new, message):
    with pytest.raises(Error, match=message):
        balance(edited("layers.json", old, new), **PIPELINE)


def test_a_bad_pipeline_is_refused(command, samples):
    assert "needs --memory" in command("balance", samples / "layers.json", *FLAGS[:4], status=2).stderr
    assert (
        "cannot fill 4 stages of 5"
        in command("balance", samples / "layers.json", *FLAGS, "--chunks", 5, status=2).stderr
    )
    assert "--tp applies to a model" in command("balance", samples / "layers.json", *FLAGS, "--tp", 2, status=2).stderr


def write_dry_run(path, layers, selective, full, noise=0):
    """Each stage's peak as FIGURES make it."""
    stages = len(layers)
    peaks = [
        900 + 1500 * n + (stages - stage) * (800 * (n - s - f) + 610 * s + 35 * f) + noise * (-1) ** (stage // 2)
        for stage, (n, s, f) in enumerate(zip(layers, selective, full, strict=True))
    ]
    counted = [s + f for s, f in zip(selective, full, strict=True)]
    run = {
        "pipeline_config": {
            "pipeline_num": stages,
            "num_layer": sum(layers),
            "offset": [n - sum(layers) // stages for n in layers],
        },
        "time_config": {"head": 10, "body": 90, "tail": 120},
        "recompute_config": {"recompute": full, "select_recompute": counted, "select_comm_recompute": full},
        "memory_usage": {
            "head_memory": peaks[0] + 4200,
            "tail_memory": peaks[-1] + 5100,
            "body_memories": {"stage_id": list(range(1, stages - 1)), "memories": peaks[1:-1]},
        },
    }
    path.write_text(json.dumps(run))
    return path


VARIED = ([4, 6, 3, 7, 5, 4, 6, 5, 2, 8], [0, 6, 0, 2, 0, 4, 1, 0, 0, 3], [4, 0, 0, 5, 0, 0, 2, 5, 0, 0])


def test_the_fit_recovers_known_figures_and_feeds_balance(command, tmp_path):
    run = write_dry_run(tmp_path / "run.yaml", *VARIED)
    assert fit_memory(run).figures == pytest.approx(FIGURES)
    command("balance", run, "--fit", "-o", "layers.json")
    plan = {"NONE": [[n - s - f for n, s, f in zip(*VARIED, strict=True)]], "SLCT": [VARIED[1]], "FULL": [VARIED[2]]}
    scored = balance(tmp_path / "layers.json", plan=plan, stages=10, micro_batches=10, memory=90000)
    assert scored.stage_peaks == pytest.approx([each["measured"] for each in fit_memory(run).residuals])


def test_noise_shows_in_the_residuals(tmp_path):
    fit = fit_memory(write_dry_run(tmp_path / "run.yaml", *VARIED, noise=60))
    assert 10 < max(abs(each["measured"] - each["fitted"]) for each in fit.residuals) < 120
    assert fit.figures["memory_activation"] == pytest.approx(800, rel=0.02)


@pytest.mark.parametrize(
    "run", [([6] * 8, [0, 6, 0, 6, 0, 6, 0, 0], [6, 0, 0, 0, 6, 0, 0, 0]), ([5] * 3, [0, 2, 0], [1, 0, 0])]
)
def test_the_dry_runs_that_it_asks_for_settle_the_rest(command, tmp_path, run):
    files = [write_dry_run(tmp_path / "run.yaml", *run)]
    fit = fit_memory(*files)
    assert fit.figures["constant"] is None
    assert "--dry-run FILE" in command("balance", files[0], "--fit", status=1).stdout
    for number, further in enumerate(fit.further_runs):
        plan = {"SLCT": [[0] * len(run[0])], "FULL": [[0] * len(run[0])]} | further["plan"]
        files.append(write_dry_run(tmp_path / f"{number}.yaml", layers_of(plan), plan["SLCT"][0], plan["FULL"][0]))
    assert fit_memory(*files).figures == pytest.approx(FIGURES)
