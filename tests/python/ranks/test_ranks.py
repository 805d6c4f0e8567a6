"""Real torchrun jobs over gloo."""

import os
import signal
import subprocess
import time

import pytest
import torch
from support import (
    BINARY,
    OPSCOPE,
    PROGRAMS,
    cli,
    line_in,
    recorded_ops,
    strict_json,
    torchrun,
    warm_python,
    write_script,
)

import opscope

PROGRAM = PROGRAMS / "parallel.py"
HEALTHY = {
    2: ["ddp", "ddp_views", "fsdp", "tp", "by_hand", "tp_by_hand", "ddp:bf16", "fsdp:bf16"],
    4: ["ddp", "fsdp", "tp", "fsdp_tp"],
}
POISONED = {2: ["ddp:nan", "ddp_views:nan", "fsdp:nan", "tp:nan"], 4: ["ddp:nan", "fsdp:nan", "tp:nan", "fsdp_tp:nan"]}
FAULTS = {
    "by_hand:no_all_reduce": ("unreduced", "2.up"),
    "by_hand:no_mean": ("gradient_scale", "3"),
    "tp_by_hand:no_forward_sum": ("computation", "2.down"),
    "tp_by_hand:no_backward_sum": ("gradient", "1.down"),
    "fsdp:other_seed": ("weights", "0"),
    "fsdp:scaled_rate": ("update", ""),
    "ddp:one_rate": ("replicas", ""),
}
# Older torch lacks these functional collectives.
NEWER_WAYS = [name for name in ("scatter", "irecv", "batch_p2p_ops") if hasattr(torch.ops._c10d_functional, name)]
WAYS = ["send", "broadcast", "functional", *NEWER_WAYS]
OTHERS = ["ddp:one_offset", *(f"pass_on:{way}" for way in WAYS)]


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    cases = {1: ["alone"], 2: HEALTHY[2] + POISONED[2] + [*FAULTS] + OTHERS, 4: HEALTHY[4] + POISONED[4]}

    def recording(ranks, case):
        if not (folder / str(ranks)).exists():
            launcher = [warm_python()] if ranks == 1 else torchrun(ranks, warm=True)
            done = subprocess.run(
                [*launcher, PROGRAM, folder / str(ranks), *cases[ranks]], capture_output=True, text=True, timeout=600
            )
            assert done.returncode == 0 and "opscope: warning" not in done.stderr, done.stderr
        return folder / str(ranks) / case

    return recording


def each(table):
    return [(ranks, case) for ranks, cases in table.items() for case in cases]


def marked_line(mark):
    return next(number for number, line in enumerate(PROGRAM.read_text().splitlines(), 1) if line.endswith(mark))


@pytest.mark.parametrize(("ranks", "case"), each(HEALTHY))
def test_a_healthy_job_has_no_finding_and_agrees_with_one_process(jobs, ranks, case):
    diagnosis = opscope.diagnose(jobs(ranks, case))
    assert (diagnosis.findings, diagnosis.warnings, diagnosis.to_dict()["steps"]) == ([], [], 3), diagnosis
    comparison = opscope.compare(jobs(1, "alone"), jobs(ranks, case))
    assert (comparison.verdict, comparison.to_dict()["steps"]) == ("within_rounding", 3), comparison
    assert comparison.to_dict()["across_layouts"] == {"gradients": 10, "paired_gradients": 10}
    assert comparison.to_dict()["largest"]["error"] < (0.1 if "bf16" in case else 1e-4)
    assert opscope.compare(jobs(ranks, case), jobs(ranks, case)).verdict == "identical"


@pytest.mark.parametrize(("ranks", "case"), each(POISONED))
def test_a_nan_is_blamed_on_the_rank_and_line_where_it_was_born(jobs, ranks, case):
    (finding,) = opscope.diagnose(jobs(ranks, case)).findings
    assert (finding.rank, finding.step, finding.details["ranks"]) == (ranks - 1, 1, [ranks - 1])
    assert line_in(finding.details["stack"], PROGRAM) == marked_line("# born")


@pytest.mark.parametrize("way", WAYS)
def test_a_nan_that_harms_only_another_rank_is_followed_back(jobs, way):
    diagnosis = opscope.diagnose(jobs(2, f"pass_on:{way}"))
    (finding,) = diagnosis.findings
    assert (finding.rank, finding.op, finding.details["damage"]["rank"]) == (0, "aten::log", 1)
    assert "It reached the loss in step 0, on rank 1." in diagnosis.text()


@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_of_the_layout_is_found_against_one_process(jobs, case):
    comparison = opscope.compare(jobs(1, "alone"), jobs(2, case))
    assert [(finding.kind, finding.module, finding.step) for finding in comparison.findings] == [(*FAULTS[case], 0)], (
        comparison
    )


def test_two_and_four_ranks_can_be_compared(jobs, tmp_path):
    assert (
        opscope.compare(jobs(2, "ddp"), jobs(4, "fsdp_tp"), output=tmp_path / "report.xlsx").verdict
        == "within_rounding"
    )


def test_rank_is_paired_with_rank(jobs):
    for layout in ("ddp", "fsdp"):
        assert opscope.compare(jobs(2, layout), jobs(2, f"{layout}:bf16")).verdict == "within_rounding"
    (finding,) = opscope.compare(jobs(2, "ddp"), jobs(2, "ddp:one_offset")).findings
    assert (finding.kind, finding.rank, line_in(finding.details["stack"], PROGRAM)) == (
        "argument",
        1,
        marked_line("# born"),
    )
    drifted = opscope.compare(jobs(2, "by_hand"), jobs(2, "by_hand:no_all_reduce"))
    assert (drifted.findings[0].kind, drifted.findings[0].module) == ("unreduced", "2.up"), drifted


@pytest.mark.parametrize("layout", ["ddp_views", "fsdp", "by_hand"])
def test_other_ways_to_reduce_gradients_agree(jobs, layout):
    comparison = opscope.compare(jobs(2, "ddp"), jobs(2, layout))
    assert comparison.verdict == "within_rounding", comparison


def test_a_nan_on_one_rank_is_called_so_against_one_process(jobs):
    (finding,) = opscope.compare(jobs(1, "alone"), jobs(2, "ddp:nan")).findings
    assert (finding.kind, finding.step) == ("nonfinite", 1)


def test_collectives_and_placements_are_recorded(jobs):
    calls = recorded_ops(jobs(2, "by_hand"), "--op", "allreduce_", "--rank", 1)
    assert [call["collective"] for call in calls] == [
        {"group": "0", "sequence": n, "group_size": 2} for n in range(1, 31)
    ]
    others = recorded_ops(jobs(2, "by_hand"), "--op", "allreduce_", "--rank", 0)
    for ours, theirs in zip(calls, others, strict=True):
        assert ours["inputs"][0]["statistics"] != theirs["inputs"][0]["statistics"]
        assert ours["outputs"][0]["statistics"] == theirs["outputs"][0]["statistics"] is not None
    products = recorded_ops(jobs(2, "tp"), "--op", "mm", "--module", "1.down", "--phase", "forward")
    assert products[0]["inputs"][1]["placement"] == "Shard(dim=1)"


STALLING = """\
import os, signal, sys, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
model = torch.nn.Linear(2, 2)
for step in range(4):
    loss = model(torch.ones(2)).sum()
    loss.backward()
    if (step, dist.get_rank()) == (2, 1):
        {fault}
    dist.all_reduce(model.bias.grad)
"""


def test_the_rank_that_was_killed_is_named(run, tmp_path):
    script = write_script(tmp_path, STALLING.format(fault="loss.neg(), os.kill(os.getpid(), signal.SIGKILL)"))
    verdict = cli("run", "-o", run, "--", *torchrun(4, script, warm=True), expect=1).stderr
    assert "opscope: Rank 1 did not reach the allreduce_ that ranks 0, 2" in verdict
    (finding,) = strict_json(cli("diagnose", run, "--json", expect=1).stdout)["findings"]
    assert (finding["kind"], finding["rank"], finding["waiting_ranks"]) == ("missed_collective", 1, [0, 2, 3])
    assert (line_in(finding["stack"], script), line_in(finding["collective"]["stack"], script)) == (8, 9)
    assert "SIGKILL" in finding["explanation"]


@pytest.mark.parametrize(
    ("fault", "cause"), [("loss.neg(), time.sleep(600)", "not_reached"), ("dist.barrier()", "other_collective")]
)
def test_a_hang_is_diagnosed_while_it_lasts_and_after_its_end(run, tmp_path, fault, cause):
    def findings():
        done = subprocess.run([BINARY, "diagnose", run, "--json"], capture_output=True, text=True)
        found = strict_json(done.stdout)["findings"] if done.returncode == 1 else []
        return [
            (
                one["cause"],
                {one["rank"], *one["waiting_ranks"]},
                {line_in(place["stack"], script) for place in (one, one["collective"])},
            )
            for one in found
        ]

    script = write_script(tmp_path, STALLING.format(fault=fault))
    command = [OPSCOPE, "run", "-o", run, "--", *torchrun(2, script, warm=True)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as job:
        deadline = time.monotonic() + 300
        while not (while_it_lasts := findings()) and time.monotonic() < deadline:
            time.sleep(0.5)
        os.kill(job.pid, signal.SIGTERM)
    assert while_it_lasts == findings() == [(cause, {0, 1}, {8, 9})]


def test_of_two_ranks_the_one_that_leaves_its_habit_is_named(run, tmp_path):
    script = write_script(
        tmp_path,
        """
        import datetime, torch, torch.distributed as dist
        dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=30))
        for step in range(4):
            dist.broadcast(torch.ones(2), 0, async_op=True).wait(datetime.timedelta(seconds=5))
            if (step, dist.get_rank()) != (2, 1):
                dist.all_reduce(torch.ones(3), async_op=True).wait(datetime.timedelta(seconds=5))
        """,
    )
    cli("run", "-o", run, "--", *torchrun(2, script, warm=True), expect=1)
    finding = opscope.diagnose(run).findings[0]
    assert (finding.cause, finding.rank) == ("other_collective", 1)
    # The earlier broadcasts matched, although only their sender read its tensor.
    assert finding.details["collective"]["op"] == "c10d::allreduce_"


def test_a_restart_overwrites_nothing(run, tmp_path):
    source = "import os, torch\ntorch.ones(2)\nraise SystemExit(os.environ['TORCHELASTIC_RESTART_COUNT'] == '0')"
    cli("run", "-o", run, "--", *torchrun(1, "--max-restarts=1", write_script(tmp_path, source), warm=True))
    assert sorted(folder.name for folder in run.iterdir()) == ["rank-0", "rank-0.1"]
