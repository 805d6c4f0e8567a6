"""Healthy jobs in the style of other libraries' documentation must raise no false alarm, and must be replayable.

OPSCOPE_THIRD_PARTY names a folder that holds the packages of requirements-third-party.txt.
"""

import functools
import json
import os
from importlib import metadata

import pytest
from support import PROGRAMS, cli, known_miss, strict_json, write_script

import opscope

PACKAGES = os.environ.get("OPSCOPE_THIRD_PARTY", "")
ENVIRONMENT = {
    "PYTHONPATH": os.pathsep.join(filter(None, [PACKAGES, os.environ.get("PYTHONPATH")])),
    "CUDA_VISIBLE_DEVICES": "",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
JOBS = sorted((PROGRAMS / "third_party").glob("*.py"))

pytestmark = pytest.mark.skipif(not PACKAGES, reason="OPSCOPE_THIRD_PARTY is not set; run `make test-third-party`")


@pytest.fixture(scope="module")
def diagnosis_of(tmp_path_factory):
    """Each job is recorded once, by the first test that asks for it."""

    @functools.cache
    def diagnose(job):
        folder = tmp_path_factory.mktemp(job.stem)
        cli("run", "-o", folder / "run", job, cwd=folder, env=ENVIRONMENT)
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


# Spoils the gradients of one pass and leaves its loss alone, so that a replay which is faithful has that very loss.
SABOTEUR = """
    import itertools, os, runpy, sys, torch
    passes, backward = itertools.count(), torch.Tensor.backward
    def spoiled(loss, *args, **kwargs):
        if next(passes) == 20:
            loss.register_hook(lambda gradient: gradient * float("nan"))
        backward(loss, *args, **kwargs)
    torch.Tensor.backward = spoiled
    sys.argv.pop(0)
    runpy.run_path(sys.argv[0], run_name="__main__")
"""
# Its data comes from a rollout, and reaches the loss past the model.
NOT_REPLAYABLE = {"sb3_ppo"}


@pytest.mark.parametrize("job", JOBS, ids=lambda path: path.stem)
def test_a_replay_has_the_loss_of_the_job(job, tmp_path, request):
    options = {"cwd": tmp_path, "env": ENVIRONMENT}
    cli("run", "--watch", "--stop-on-nan", "-o", "run", write_script(tmp_path, SABOTEUR), job, expect=1, **options)
    step = strict_json(cli("diagnose", "run", "--json", expect=1, **options).stdout)["kept_step"]
    assert "did not recur" in cli("replay", "run", expect=2, **options).stdout
    replayed = strict_json(cli("show", "run-replay", "--summary", "--json", **options).stdout)["steps"][-1]
    loss = float(opscope.vitals(tmp_path / "run")["rank 0"]["Training.loss"])
    assert replayed["step"] == step
    if job.stem in NOT_REPLAYABLE:
        known_miss(request, "the program's own variables are not kept")
    assert replayed["loss"] == pytest.approx(loss, rel=1e-4)
