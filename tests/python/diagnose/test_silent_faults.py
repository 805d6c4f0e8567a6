"""Diagnoses the programs of programs/silent, each with its fault and without."""

import inspect
import re

import pytest
import torch
from programs.silent import gradients, losses, parameters, passes, spikes
from support import line_in

import opscope

MARK = re.compile(r"# culprit: (finding|suspicion) (\w+) (\S+) (\d+)")
HELPERS = (losses.fit, losses.token_loss, losses.next_token_loss)
PROGRAMS = [
    function
    for module in (gradients, parameters, passes, losses, spikes)
    for _, function in inspect.getmembers(module, inspect.isfunction)
    if function.__module__ == module.__name__ and function not in HELPERS
]
FAULTS = [program for program in PROGRAMS if inspect.signature(program).parameters]

pytestmark = pytest.mark.filterwarnings("ignore:Using a target size", "ignore:Detected call of")


def diagnosis_of(program, run, *arguments, **options):
    torch.manual_seed(0)
    with opscope.record(run, **options):
        program(*arguments)
    return opscope.diagnose(run)


def mark_in(program):
    lines, first = inspect.getsourcelines(program)
    ((line, match),) = [(number, found) for number, text in enumerate(lines, first) if (found := MARK.search(text))]
    return match[1], match[2], match[3], int(match[4]), line


@pytest.mark.parametrize("program", FAULTS, ids=lambda program: program.__name__)
def test_a_fault_is_one_answer_on_its_line(program, run):
    diagnosis = diagnosis_of(program, run, True)
    answers = [("finding", one) for one in diagnosis.findings] + [("suspicion", one) for one in diagnosis.suspicions]
    file = inspect.getfile(program)
    assert [
        (level, one.kind, one.details.get("cause", "-"), one.step, line_in(one.details["stack"], file))
        for level, one in answers
    ] == [mark_in(program)], diagnosis.text(everything=True)
    assert answers[0][1].details["explanation"]
    assert answers[0][1].details["remedy"]
    assert diagnosis.verdict == ("found" if diagnosis.findings else "clear")


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_a_healthy_program_raises_no_suspicion(program, run):
    diagnosis = diagnosis_of(program, run, *[False] * (program in FAULTS))
    assert (diagnosis.findings, diagnosis.suspicions) == ([], []), diagnosis.text(everything=True)


@pytest.mark.parametrize("options", [{"every": 3}, {"steps": "3:"}, {"ops": "mm"}], ids=str)
@pytest.mark.parametrize(
    "program",
    [
        gradients.never_cleared,
        gradients.master_weights_cleared_alone,
        gradients.cleared_while_accumulating,
        gradients.clipped_while_scaled,
        gradients.update_by_hand_is_not_stored,
        parameters.norm_stuck_in_bfloat16,
        passes.validation_leaves_eval_mode,
    ],
    ids=lambda program: program.__name__,
)
def test_gaps_in_a_recording_are_no_faults(program, options, run):
    diagnosis = diagnosis_of(program, run, False, **options)
    assert (diagnosis.findings, diagnosis.suspicions) == ([], []), diagnosis.text(everything=True)
