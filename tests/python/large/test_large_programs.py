"""The fault programs and the healthy ones get the same diagnosis from excerpts as from the whole recording."""

import contextlib
import inspect
import runpy
import shutil

import pytest
import torch
from large_support import LIMITS, whole_and_excerpts, without_harmless_steps
from programs.silent import gradients, losses, parameters, passes, spikes
from support import PROGRAMS, REPOSITORY

import opscope

SCRIPTS = sorted([*PROGRAMS.glob("faults/*.py"), *PROGRAMS.glob("healthy/*.py")])
SILENT = [
    function
    for module in (gradients, parameters, passes, losses, spikes)
    for _, function in inspect.getmembers(module, inspect.isfunction)
    if function.__module__ == module.__name__ and "# culprit" in inspect.getsource(function)
]

pytestmark = pytest.mark.filterwarnings("ignore:var", "ignore:Using a target size", "ignore:Detected call of")


@pytest.mark.parametrize("program", SCRIPTS, ids=lambda path: path.stem)
def test_a_nan_has_the_same_story(program, run):
    raised = (AssertionError, ValueError, RuntimeError) if program.stem.endswith("_raises") else ()
    with contextlib.suppress(*raised), opscope.record(run):
        runpy.run_path(str(program), run_name="__main__")
    for limit in LIMITS:
        whole, excerpts, is_noted = whole_and_excerpts(run, limit)
        assert is_noted or limit != "1"
        assert without_harmless_steps(excerpts) == without_harmless_steps(whole), limit


@pytest.mark.parametrize("is_faulty", [True, False])
@pytest.mark.parametrize("program", SILENT, ids=lambda program: program.__name__)
def test_a_silent_fault_has_the_same_answer(program, is_faulty, run):
    torch.manual_seed(0)
    with opscope.record(run):
        program(is_faulty)
    whole, excerpts, _ = whole_and_excerpts(run, "1")
    for level in ("findings", "suspicions"):
        keys = ("kind", "cause", "step", "stack")
        assert [[one.get(key) for key in keys] for one in excerpts[level]] == [
            [one.get(key) for key in keys] for one in whole[level]
        ]


def test_a_recording_of_the_first_release_needs_no_summary(run):
    shutil.copytree(REPOSITORY / "tests/fixtures/format-1", run)
    whole, excerpts, is_noted = whole_and_excerpts(run, "1")
    assert is_noted and whole["findings"]
    assert excerpts == whole
