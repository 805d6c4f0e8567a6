"""Silent faults of two ranks, under DDP and FSDP2."""

import pytest
from support import PROGRAMS, cli, line_in, torchrun

import opscope

PROGRAM = PROGRAMS / "replicas.py"


def diagnosis_of(run, fault, wrapper):
    cli("run", "-o", run, "--", *torchrun(2, PROGRAM, fault, wrapper, warm=True), warm=True)
    return opscope.diagnose(run)


def marked_line(fault):
    lines = enumerate(PROGRAM.read_text().splitlines(), 1)
    (line,) = [number for number, text in lines if fault in text.partition("# culprit:")[2].split()]
    return line


@pytest.mark.parametrize(
    ("way", "wrapper"), [("plain", "ddp"), ("plain", "buckets"), ("plain", "fsdp"), ("sliced", "ddp")]
)
def test_healthy_replicas_raise_no_suspicion(way, wrapper, run):
    diagnosis = diagnosis_of(run, way, wrapper)
    assert (diagnosis.findings, diagnosis.suspicions) == ([], []), diagnosis
    assert "replicas" in diagnosis.to_dict()["checked"]


@pytest.mark.parametrize(
    ("fault", "wrapper", "cause", "is_finding"),
    [
        ("bypassed", "ddp", "not_averaged", True),
        ("clipped_on_one", "ddp", "updated_differently", True),
        ("started_apart", "ddp", "started_apart", True),
        ("same_data", "ddp", "same_data", True),
        ("same_data", "fsdp", "same_data", False),
        ("not_cleared", "buckets", "not_cleared", True),
        ("not_cleared", "fsdp", "not_cleared", True),
        ("cleared_between", "ddp", "cleared_between_passes", True),
        ("cleared_between", "fsdp", "cleared_between_passes", True),
    ],
)
def test_a_fault_of_the_replicas_is_one_answer_on_its_line(fault, wrapper, cause, is_finding, run):
    diagnosis = diagnosis_of(run, fault, wrapper)
    answers = [(one.cause, line_in(one.details["stack"], PROGRAM)) for one in diagnosis.findings + diagnosis.suspicions]
    assert answers == [(cause, marked_line(fault))], diagnosis
    assert bool(diagnosis.findings) == is_finding


def test_a_spike_is_blamed_on_the_rank_that_began_it(run):
    diagnosis = diagnosis_of(run, "outlier", "ddp")
    (spike,) = diagnosis.findings + diagnosis.suspicions
    assert (spike.cause, spike.rank, spike.step, spike.details["ranks"]) == ("batch", 1, 12, [1])
    assert line_in(spike.details["stack"], PROGRAM) == marked_line("outlier")
    assert "on rank 1 alone" in str(diagnosis)
