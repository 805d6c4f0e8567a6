"""How findings and suspicions about silent faults reach the user."""

import re

import pytest
import torch
from programs.silent import common, gradients, passes, spikes
from support import REPOSITORY, cli, line_in, strict_json, this_line, write_script

import opscope

SAME_BATCH = """
    import torch
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    data = torch.randn(80, 4)
    for step in range(10):
        x = data[:8]
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()
"""


def record(run, program, *arguments, **options):
    torch.manual_seed(0)
    with opscope.record(run, **options):
        program(*arguments)


def words_of(diagnosis):
    return " ".join(str(diagnosis).split())


def test_a_suspicion_is_one_line_and_no_failure(tmp_path, run):
    script = write_script(tmp_path, SAME_BATCH)
    line = r"\n  \S*train.py:7: Every step trains on the same batch, from step 0 \[same_batch\]\n"
    assert re.search(line, cli("run", "-o", run, script, warm=True).stderr)
    assert re.search(line, cli("diagnose", run).stdout)
    assert "Remedy: Check that the index advances" in cli("diagnose", run, "--all").stdout
    answer = strict_json(cli("diagnose", run, "--json").stdout)
    assert (answer["verdict"], answer["findings"]) == ("clear", [])
    assert {"kind", "step", "rank", "op", "module", "explanation", "stack"} <= answer["suspicions"][0].keys()


def test_run_passes_on_what_it_was_told_to_ignore(tmp_path, run):
    verdict = cli("run", "-o", run, "--ignore", "same_batch", write_script(tmp_path, SAME_BATCH), warm=True).stderr
    assert "Suspicious" not in verdict
    assert "Found, and ignored as asked: same_batch." in verdict
    assert verdict.endswith(" --ignore same_batch\n")


def test_an_ignored_finding_is_no_failure(run):
    record(run, gradients.never_cleared, True)
    cli("diagnose", run, "--ignore", "spike", expect=1)
    answer = strict_json(cli("diagnose", run, "--json", "--ignore", "spike,stale_gradient").stdout)
    assert (answer["findings"], answer["ignored"]) == ([], ["stale_gradient"])
    assert opscope.diagnose(run, ignore="stale_gradient").verdict == "clear"
    assert "not cleared" in repr(opscope.report(run))
    assert "not cleared" not in repr(opscope.report(run, ignore=["stale_gradient"]))


def test_a_nan_cannot_be_ignored_and_a_slip_gets_a_suggestion(run):
    assert "did you mean 'same_batch'?" in cli("run", "--ignore", "same_bach", "-c", "1", expect=2).stderr
    with pytest.raises(opscope.Error, match="'nan' is no kind that can be ignored"):
        opscope.diagnose(run, ignore="nan")


def test_every_kind_in_the_manual_can_be_ignored(run):
    record(run, passes.all_the_data_in_each_step)
    kinds = re.findall(
        r"(?m)^\| `(?!kind)(\w+)` \|", (REPOSITORY / "docs/silent.md").read_text().partition("## JSON")[0]
    )
    assert len(set(kinds)) >= 17
    assert opscope.diagnose(run, ignore=kinds).verdict == "clear"


@pytest.mark.parametrize(
    ("steps", "options", "unchecked"),
    [
        (10, {}, []),
        (4, {}, ["updates", "batches", "spikes"]),
        (30, {"every": 3}, ["gradients"]),
        (10, {"ops": "mm"}, ["gradients", "parameters", "updates", "recomputation", "batches", "mode", "loss"]),
    ],
)
def test_the_all_clear_says_what_was_checked(steps, options, unchecked, run):
    record(run, lambda: common.train(common.network(), steps=steps), **options)
    diagnosis = opscope.diagnose(run)
    assert diagnosis.to_dict()["not_checked"] == unchecked
    assert len(diagnosis.to_dict()["checked"]) == 7 - len(set(unchecked) - {"recomputation"})
    assert "Also checked: " in str(diagnosis)
    assert ("Not checked: " in str(diagnosis)) == bool(unchecked)


def test_the_evidence_has_the_true_numbers(run):
    model, norms = common.network(), []
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    with opscope.record(run):
        for _ in range(9):
            common.loss_of(model).backward()
            norms.append(torch.nn.utils.get_total_norm([p.grad for p in model.parameters()]).item())
            optimizer.step()
    diagnosis = opscope.diagnose(run)
    assert "In 8 of 9 updates" in words_of(diagnosis)
    assert f"from {norms[0]:.3g} to {norms[-1]:.3g}." in words_of(diagnosis)
    details = diagnosis.findings[0].details
    assert details["parameters"] == [name for name, _ in model.named_parameters()]
    assert line_in(details["related"]["stack"], __file__) == this_line() - 6


def long_run_with_a_spike(losses):
    model = torch.nn.Linear(6, 3)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)
    for step in range(1600):
        x = common.batch()[0]
        loss = (model(x * (1e3 if step == 1301 else 1)) - x[:, :3]).square().mean()
        common.update(optimizer, loss)
        losses.append(loss.item())


def test_the_steps_around_a_spike_outlast_the_size_limit(run):
    """By then the summary too leaves most steps out."""
    losses = []
    record(run, long_run_with_a_spike, losses, max_size="1MB")
    diagnosis = opscope.diagnose(run)
    assert diagnosis.to_dict()["steps"] < 300
    (spike,) = diagnosis.findings
    assert (spike.cause, spike.step, spike.op) == ("forward", 1301, "aten::mul.Tensor")
    assert spike.details["spike"]["value"] == pytest.approx(losses[1301])


def test_a_spike_in_a_step_without_ops_says_what_to_record(run):
    record(run, spikes.division_by_a_small_spread, True, every=4)
    (spike,) = opscope.diagnose(run).findings
    assert (spike.cause, spike.step) == ("not_recorded", 9)
    assert "--steps 0:10" in spike.details["remedy"]


def test_a_few_recorded_steps_explain_a_spike(run):
    record(run, spikes.division_by_a_small_spread, True, steps="7:10")
    assert [(one.cause, one.step) for one in opscope.diagnose(run).findings] == [("forward", 9)]


def test_eval_mode_from_before_the_recorded_steps_is_found(run):
    record(run, passes.validation_leaves_eval_mode, True, steps="5:8")
    (suspicion,) = opscope.diagnose(run).suspicions
    assert suspicion.kind == "eval_mode"
    assert any(frame.source.startswith("model.eval()") for frame in suspicion.stack)


def test_the_calls_of_the_loop_are_listed_as_facts(run):
    record(run, passes.all_the_data_in_each_step)
    (process,) = strict_json(cli("show", run, "--facts", "--steps", 3).stdout)["processes"]
    calls = [(call["call"], call["count"]) for call in process["loop_calls"]]
    assert calls == [("iterator", 1), ("batch", 0), ("zero_grad", 1), ("backward", 0), ("step", 0)]
