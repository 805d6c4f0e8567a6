"""Healthy jobs in the style of other libraries' documentation must raise no false alarm.

OPSCOPE_THIRD_PARTY names a folder that holds the packages of requirements-third-party.txt.
"""

import functools
import json
import os
from importlib import metadata

import pytest
from support import PROGRAMS, cli, strict_json

PACKAGES = os.environ.get("OPSCOPE_THIRD_PARTY", "")
JOBS = sorted((PROGRAMS / "third_party").glob("*.py"))

pytestmark = pytest.mark.skipif(not PACKAGES, reason="OPSCOPE_THIRD_PARTY is not set; run `make test-third-party`")


@pytest.fixture(scope="module")
def diagnosis_of(tmp_path_factory):
    """Each job is recorded once, by the first test that asks for it."""
    path = os.pathsep.join(filter(None, [PACKAGES, os.environ.get("PYTHONPATH")]))
    environment = {"PYTHONPATH": path, "CUDA_VISIBLE_DEVICES": "", "HF_HUB_DISABLE_TELEMETRY": "1"}

    @functools.cache
    def diagnose(job):
        folder = tmp_path_factory.mktemp(job.stem)
        cli("run", "-o", folder / "run", job, cwd=folder, env=environment)
        return strict_json(cli("diagnose", folder / "run", "--json").stdout)

    return diagnose


def test_the_extra_packages_shadow_neither_torch_nor_transformers():
    names = {package.name for package in metadata.distributions(path=[PACKAGES])}
    assert "trl" in names
    assert not names & {"torch", "transformers"}


@pytest.mark.parametrize("job", JOBS, ids=lambda path: path.stem)
def test_a_healthy_job_has_no_finding(job, diagnosis_of):
    diagnosis = diagnosis_of(job)
    assert diagnosis["steps"] >= 24
    assert diagnosis["findings"] == []


def test_all_jobs_together_raise_at_most_two_suspicions(diagnosis_of):
    raised = [(job.stem, suspicion) for job in JOBS for suspicion in diagnosis_of(job)["suspicions"]]
    assert len(raised) <= 2, json.dumps(raised, indent=2)
