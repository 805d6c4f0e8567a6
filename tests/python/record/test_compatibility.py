"""The recordings of earlier versions open whole: format-1 is the first release's, and facts has what came after."""

import csv
import io
import re
import shutil
import sys

import pytest
from stored_rows import records, text
from support import REPOSITORY, cli, recorded_ops, strict_json

import opscope

FIXTURES = REPOSITORY / "tests" / "fixtures"
FIXTURE = FIXTURES / "format-1"
FACTS = FIXTURES / "facts"


def record_types():
    header = (REPOSITORY / "src" / "trace" / "records.h").read_text()
    names = re.search(r"enum class RecordType[^{]*{(.*?)}", header, re.DOTALL)[1]
    types = {name: int(number) for name, number in re.findall(r"k(\w+) = (\d+),", names)}
    assert len(types) == header.count("kType = RecordType::")
    return types


def answer(*arguments, expect=0):
    """What a command prints, which must have found no damage."""
    done = cli(*arguments, expect=expect)
    assert "warning" not in done.stderr
    return done.stdout


def test_format_1_is_read_whole():
    diagnosis = opscope.diagnose(FIXTURE)
    (finding,) = diagnosis.findings
    assert (finding.cause, finding.step, finding.stack[0].line) == ("singular_gradient", 1, 11)
    assert finding.stack[0].source == "distance.sqrt().sum().backward()"
    assert (diagnosis.warnings, diagnosis.to_dict()["ops"]) == ([], 56)

    (product,) = recorded_ops(FIXTURE, "--op", "addmm", "--steps", 0)
    assert [tensor["name"] for tensor in product["inputs"]] == ["bias", None, "weight"]
    assert product["inputs"][1]["statistics"]["l2"] == pytest.approx(12**0.5)
    assert opscope.vitals(FIXTURE)["rank 0"]["Optimizer.lr"] == "0.1"
    assert opscope.memory(FIXTURE).categories["parameters"] == 24
    assert [step["loss"] > 0 for step in strict_json(cli("show", FIXTURE, "--summary", "--json").stdout)["steps"]] == [
        True,
        False,
    ]
    first = strict_json(cli("show", FIXTURE, "--summary", "--json").stdout)["steps"][0]
    assert (first["learning_rates"], first["update_norm"]) == ([], None)
    assert "SqrtBackward0" in cli("graph", FIXTURE, "--backward").stdout
    assert opscope.compare(FIXTURE, FIXTURE).verdict == "identical"


@pytest.mark.parametrize(
    ("run", "ops", "source"), [(FIXTURE, 56, "distance.sqrt()"), (FACTS / "trained", 148, "gain).sqrt()")]
)
def test_every_command_reads_an_earlier_recording(run, ops, source, tmp_path):
    assert source in answer("diagnose", run, "--all", expect=1)
    assert source in cli("diagnose", run, expect=1, env={"OPSCOPE_READ_LIMIT": "1KiB"}).stdout
    assert "aten::sqrt" in answer("show", run)
    assert len({row["op_id"] for row in csv.DictReader(io.StringIO(answer("show", run, "--csv")))}) == ops
    assert "sqrt" in answer("show", run, "--stats")
    assert strict_json(answer("show", run, "--facts"))["processes"][0]["optimizers"][0]["type"] in ("SGD", "Adam")
    assert "sqrt" in answer("graph", run, "--forward")
    assert "Peak on cpu" in answer("memory", run, "-o", tmp_path / "timeline.json")
    assert "Under float16 autocast" in answer("precision", run)
    assert "finished after 2 steps" in answer("vitals", run)
    assert "bit-identical" in answer("compare", run, run, "--exact", "-o", tmp_path / "table.csv")
    assert "sqrt" in (tmp_path / "table.csv").read_text()
    for runs in ([run], [run, run]):
        answer("report", *runs, "-o", tmp_path / "report.html")
        assert source in (tmp_path / "report.html").read_text()
    parameters = 8 if run == FIXTURE else 5
    assert f"({parameters} parameters)" in answer("estimate", run)
    assert f"({parameters} parameters)" in answer("plan", run, "--gpus", 2, "--global-batch", 2)
    assert "no numbered layers" in cli("balance", run, "--stages", 2, expect=2).stderr
    assert "recorded without --watch" in cli("replay", run, "-o", tmp_path / "replay", expect=2).stderr


def test_a_reproducer_needs_saved_tensors(tmp_path):
    assert "the tensors of div were not saved" in cli("reproduce", FIXTURE, "-o", tmp_path / "a.py", expect=2).stderr
    cli("reproduce", FACTS / "trained", "-o", tmp_path / "b.py")
    assert "sqrt" in (tmp_path / "b.py").read_text()


def test_every_type_of_record_has_an_example():
    files = list(FIXTURES.rglob("*.ops"))
    types = record_types().items()
    assert [name for name, number in types if not any(next(records(file, number), None) for file in files)] == []


def test_the_fixtures_name_no_real_machine():
    for run in [FIXTURE, *FACTS.iterdir()]:
        assert opscope.vitals(run)["rank 0"]["Host.name"] == "example"
        for file in run.rglob("*.ops"):
            assert not re.search(rb"/(home|root|tmp|usr|work)/", file.read_bytes()), file


def test_the_facts_of_training_are_read_whole():
    run = FACTS / "trained"
    diagnosis = opscope.diagnose(run)
    (finding,) = diagnosis.findings
    assert (finding.cause, finding.step, diagnosis.warnings) == ("out_of_domain", 1, [])
    assert "Row 1 of a batch of 2, which is index 3 of the dataset" in diagnosis.text()

    (facts,) = strict_json(answer("show", run, "--facts"))["processes"]
    (update,) = facts["updates"]
    assert update["groups"][0]["settings"]["betas"] == facts["optimizers"][0]["defaults"]["betas"] == [0.9, 0.999]
    assert update["groups"][0]["parameters"] == ["gain", "head.weight", "head.bias"]
    assert {"name": "exp_avg of gain", "key": "exp_avg", "owner": "gain"} in facts["optimizer_state"]
    assert [decision["skipped"] for decision in facts["scaler_decisions"]] == [False, True]
    assert [call["training"] for call in facts["module_calls"] if call["outermost"]] == [True, True, False]
    assert {"optimizer", "iterator", "backward"} <= {call["call"] for call in facts["loop_calls"]}
    first = strict_json(answer("show", run, "--summary", "--json"))["steps"][0]
    assert (first["learning_rates"], first["update_norm"]) == ([0.125], pytest.approx(0.125 * 5**0.5, rel=1e-4))
    returned = records(run / "rank-0" / "index.ops", record_types()["Returned"])
    assert [text(fields) for fields in returned] == [b"result['scores']", b"result['count']"]


def test_a_filtered_run_on_a_device_and_a_dry_run_are_read_whole():
    run = FACTS / "stalled"
    diagnosis = opscope.diagnose(run)
    assert [finding.kind for finding in diagnosis.findings] == ["backward_error"]
    notice, filtered = diagnosis.warnings
    assert notice.startswith("no tensor was saved")
    assert "steps 0:9; not ops neg; not modules teacher" in filtered
    assert [op["collective"]["sequence"] for op in recorded_ops(run) if op["collective"]] == [1, 2]
    (sparse,) = recorded_ops(run, "--op", "abs")[0]["outputs"]
    assert (sparse["shape"], sparse["statistics"]["count"]) == ([3, 3], 3)
    assert opscope.memory(FACTS / "dry").categories["parameters"] == 160
    assert "(40 parameters)" in answer("estimate", FACTS / "dry")


def test_a_kept_step_is_replayed_as_it_was(tmp_path):
    watched = shutil.copytree(FACTS / "watched", tmp_path / "watched")
    assert "NaN in the loss of step 1" in answer("diagnose", watched, expect=1)
    cli("replay", watched, "-o", tmp_path / "again", "--", sys.executable, FIXTURES / "facts.py", "watched", expect=1)
    for run in (FACTS / "replayed", tmp_path / "again"):
        (finding,) = opscope.diagnose(run).findings
        assert (finding.cause, finding.step) == ("out_of_domain", 1)
        assert recorded_ops(run, "--op", "sqrt")[0]["inputs"][0]["statistics"]["min"] == pytest.approx(-0.9996685)


@pytest.mark.parametrize("command", ["estimate", "balance"])
def test_the_planner_says_why_a_watched_run_will_not_do(command):
    assert "was only watched" in cli(command, FACTS / "watched", expect=2).stderr
