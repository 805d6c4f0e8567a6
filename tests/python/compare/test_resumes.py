"""A job that is resumed in a new process, against the run that was never interrupted."""

import runpy
from typing import NamedTuple

import pytest
from support import PROGRAMS, cli

import opscope

PROGRAM = PROGRAMS / "resumed.py"
resumed = runpy.run_path(str(PROGRAM))


class Case(NamedTuple):
    framework: str
    dtype: str
    omission: str | None = None

    def __str__(self):
        return "-".join(filter(None, self))


HEALTHY = [Case("plain", "float32"), *(Case(framework, "float16") for framework in ("plain", "trainer", "lightning"))]
FAULTY = [
    case._replace(omission=omission)
    for case in HEALTHY
    for omission in resumed["OMISSIONS"]
    if (case.dtype, omission) != ("float32", "loss_scale")
]


class Pairs:
    """Records cases below a folder, and each uninterrupted run once."""

    def __init__(self, folder):
        self.folder, self.predictions = folder, {}

    def run(self, name, case, *options):
        recording = self.folder / name
        job = [case.framework, f"{recording}.out", *options, *(["--float32"] if case.dtype == "float32" else [])]
        done = cli("run", "-o", recording, PROGRAM, *job, cwd=self.folder, warm=True)
        self.predictions[name] = done.stdout.splitlines()[-1]

    def record(self, case):
        """The folders of the reference and the candidate."""
        reference, candidate = f"{case._replace(omission=None)}.ref", f"{case}.cand"
        if reference not in self.predictions:
            self.run(reference, case)
        checkpoint, copy = self.folder / f"{reference}.out" / resumed["CHECKPOINT"], self.folder / f"{case}.checkpoint"
        self.run(candidate, case, *resumed["resume_options"](case.framework, checkpoint, case.omission, copy))
        # Without opscope's word for it: the resume is exact, or the omission matters.
        assert (self.predictions[candidate] == self.predictions[reference]) == (case.omission is None)
        return self.folder / reference, self.folder / candidate


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    return Pairs(tmp_path_factory.mktemp("resumes"))


@pytest.mark.parametrize("case", HEALTHY, ids=str)
def test_a_complete_resume_agrees(case, pairs):
    result = opscope.compare(*pairs.record(case))
    assert result.verdict in ("identical", "within_rounding"), result
    assert result.to_dict()["step_offset"] == resumed["SAVED_STEP"], result


@pytest.mark.parametrize("case", FAULTY, ids=str)
def test_what_was_not_restored_is_named(case, pairs):
    result = opscope.compare(*pairs.record(case))
    assert result.verdict == "diverges", result
    assert result.findings[0].details["not_restored"] == case.omission, result
