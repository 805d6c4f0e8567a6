"""`diagnose` under torchrun, and with the variables of srun. Each "machine" is a folder on this one."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client

import pytest
from support import BINARY, OPSCOPE, PROGRAMS, cli, strict_json, torchrun, write_script

from opscope import _relay_links

HANG = """\
import datetime, torch, torch.distributed as dist
dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=30))
for step in range(4):
    if step == 3 and dist.get_rank() == 1:
        raise ValueError("too long")
    dist.all_reduce(torch.ones(3))
"""


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    parallel = torchrun(4, PROGRAMS / "parallel.py", folder, "ddp", "ddp:nan", warm=True)
    subprocess.run(parallel, check=True, capture_output=True, timeout=600)
    for fault in ("clipped_on_one", "same_data", "outlier"):
        command = torchrun(2, PROGRAMS / "replicas.py", fault, "ddp", warm=True)
        cli("run", "-o", folder / fault, "--", *command, warm=True)
    cli("run", "-o", folder / "hang", "--", *torchrun(2, write_script(folder, HANG), warm=True), warm=True, expect=1)
    return folder


def machines(recording, folder, count):
    """Deals the rank folders out, so that each machine has its own under one name."""
    for rank in sorted(recording.glob("rank-*")):
        shutil.copytree(rank, folder / str(int(rank.name[5:]) % count) / "run" / rank.name)
    for index in range(count):
        (folder / str(index)).mkdir(exist_ok=True)
    return [folder / str(index) for index in range(count)]


def alone(recording, *options):
    done = subprocess.run([BINARY, "diagnose", ".", *options], cwd=recording, capture_output=True, text=True)
    return done.returncode, done.stdout


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def step_of_srun(count):
    names = {"SLURM_JOB_ID": free_port(), "SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": count, "SLURM_SRUN_COMM_PORT": 7}
    return {name: str(value) for name, value in names.items()} | {"SLURM_STEP_NODELIST": "127.0.0.1"}


def start(command, folder, variables):
    env = os.environ | variables | {"OPSCOPE_PYTHON": sys.executable}
    return subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def task(folder, step, index, *options):
    return start([BINARY, "diagnose", "run", *options], folder, step | {"SLURM_PROCID": str(index)})


def results(processes):
    outputs = [process.communicate(timeout=300) for process in processes]
    return [(process.returncode, *output) for process, output in zip(processes, outputs, strict=True)]


@pytest.mark.parametrize("options", [("--all",), ("--json",)], ids=["text", "json"])
@pytest.mark.parametrize(
    ("job", "sign"),
    [
        ("ddp", "No harmful NaN"),
        ("ddp:nan", "NaN"),
        ("clipped_on_one", "replicas"),
        ("same_data", "same"),
        ("outlier", "on rank 1 alone"),
        ("hang", "all_reduce|allreduce"),
    ],
)
def test_the_tasks_of_srun_give_the_answer_of_one_process(jobs, job, sign, options, tmp_path):
    step = step_of_srun(3)
    told = results([task(one, step, i, *options) for i, one in enumerate(machines(jobs / job, tmp_path, 3))])
    assert told == [(*alone(jobs / job, *options), ""), (0, "", ""), (0, "", "")]
    assert any(words in alone(jobs / job)[1] for words in sign.split("|"))


def test_a_watched_job_and_its_replay_are_shared_out_too(tmp_path):
    (tmp_path / "poison").touch()
    cli("run", "--watch", "-o", "run", "--", *torchrun(2), PROGRAMS / "watched.py", "forward", "ddp", cwd=tmp_path)
    cli("replay", "run", "-o", "replayed/run", cwd=tmp_path, expect=1)
    for place, sign in ((tmp_path, "opscope replay"), (tmp_path / "replayed", "Sample:")):
        step = step_of_srun(2)
        first, _ = results([task(place, step, index) for index in range(2)])
        assert first[:2] == (1, cli("diagnose", "run", cwd=place, expect=1).stdout) and sign in first[1]


def test_a_shared_disk_is_read_once(jobs, tmp_path):
    (folder,) = machines(jobs / "ddp:nan", tmp_path, 1)
    step = step_of_srun(3)
    first, *_ = results([task(folder, step, index, "--json") for index in range(3)])
    assert first[:2] == alone(jobs / "ddp:nan", "--json")
    assert strict_json(first[1])["processes"] == 4


@pytest.mark.parametrize(("job", "status"), [("ddp", 0), ("ddp:nan", 1)])
def test_torchrun_on_two_machines_gives_the_answer_of_one_process(jobs, job, status, tmp_path):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=2", "--no-python"]
    meeting = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    first, second = results(
        [
            start([*launcher, *meeting, f"--node-rank={index}", OPSCOPE, "diagnose", "run", "--json"], folder, {})
            for index, folder in enumerate(machines(jobs / job, tmp_path, 2))
        ]
    )
    assert first[:2] == alone(jobs / job, "--json") and first[0] == status, first[2]
    assert second[:2] == (0, ""), second[2]


def test_a_rank_that_calls_diagnose_is_alone_unless_it_asks_to_share(jobs, tmp_path):
    machines(jobs / "ddp", tmp_path, 2)
    script = """\
        import os, subprocess, sys, opscope
        run = os.path.join(sys.argv[2], os.environ["RANK"], "run")
        command = [sys.argv[1], "diagnose", run]
        if os.environ["RANK"] == "1":
            assert opscope.diagnose(run).to_dict()["processes"] == 2
            assert "2 processes" in subprocess.run(command, capture_output=True, text=True).stdout
        sys.exit(subprocess.run([*command, "--shared"]).returncode)
        """
    ((status, text, errors),) = results([start(torchrun(2, write_script(tmp_path, script), BINARY, tmp_path), ".", {})])
    assert (status, text) == alone(jobs / "ddp"), errors


@pytest.mark.parametrize("place", ["batch script", "shell of salloc", "script of a task", "--alone"])
def test_inherited_variables_share_nothing(jobs, place):
    variables = step_of_srun(2) | {"SLURM_PROCID": "1"}
    command = [BINARY, "diagnose", jobs / "ddp", "--wait", "1"]
    if place == "batch script":
        del variables["SLURM_STEP_ID"]
    elif place == "shell of salloc":
        variables["SLURM_STEP_ID"] = "4294967290"
    elif place == "script of a task":
        command = ["sh", "-c", '"$@"; exit $?', "sh", *command]
    else:
        command.append(place)
    assert results([start(command, ".", variables)]) == [(*alone(jobs / "ddp"), "")]


def test_a_task_that_never_comes_leaves_no_all_clear(jobs, tmp_path):
    ((status, text, errors),) = results(
        [task(machines(jobs / "ddp", tmp_path, 2)[0], step_of_srun(2), 0, "--wait", "1")]
    )
    assert (status, text) == (2, "") and "no verdict: process 1 of this command did not answer" in errors


def test_a_finding_is_told_although_a_task_never_comes(jobs, tmp_path):
    (folder,) = machines(jobs / "ddp:nan", tmp_path, 1)
    ((status, text, _),) = results([task(folder, step_of_srun(2), 0, "--wait", "1", "--json")])
    assert (status, strict_json(text)["partial"]) == (1, True) and "did not answer" in text


def test_a_task_gives_up_on_a_first_that_never_comes(jobs, tmp_path):
    ((status, text, errors),) = results(
        [task(machines(jobs / "ddp", tmp_path, 2)[1], step_of_srun(2), 1, "--wait", "1")]
    )
    assert (status, text) == (2, "") and "process 0 did not answer" in errors and "--alone" in errors


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["dies", "freezes"])
def test_a_task_that_is_lost_on_the_way_leaves_no_all_clear(jobs, fate, tmp_path):
    step = step_of_srun(2) | {"SLURM_PROCID": "1"}
    lost = f"""\
        import os
        from opscope import _relay_links
        link = _relay_links.links_through_srun(1, 2, 60)[0]
        link.send(b"")
        os.kill(os.getpid(), {fate.value})
        """
    other = start([sys.executable, write_script(tmp_path, lost)], ".", step)
    ((status, _, errors),) = results([task(machines(jobs / "ddp", tmp_path, 2)[0], step, 0, "--wait", "5")])
    other.kill()
    other.communicate()
    assert status == 2 and "process 1 of this command did not answer" in errors


def test_a_caller_without_the_key_is_turned_away(jobs, tmp_path, monkeypatch):
    step = step_of_srun(2) | {"OPSCOPE_SECRET": "ours"}
    folders = machines(jobs / "ddp", tmp_path, 2)
    first = task(folders[0], step, 0)
    ((status, _, errors),) = results([task(folders[1], step | {"OPSCOPE_SECRET": "another"}, 1)])
    assert status == 2 and "does not have this step's key" in errors
    for name, value in step.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(AuthenticationError):
        Client(_relay_links._meeting_place(), authkey=b"none")
    assert results([first, task(folders[1], step, 1)]) == [(*alone(jobs / "ddp"), ""), (0, "", "")]


def test_tasks_that_ask_for_other_steps_are_refused(jobs, tmp_path):
    step = step_of_srun(2)
    folders = machines(jobs / "ddp", tmp_path, 2)
    first, second = results([task(folders[0], step, 0), task(folders[1], step, 1, "--steps", "1")])
    assert (first[0], second[0]) == (2, 2) and "other --steps" in first[2]


def test_no_machine_has_the_recording(tmp_path):
    step = step_of_srun(2)
    first, second = results([task(tmp_path, step, index) for index in range(2)])
    assert (first[0], second[0]) == (2, 0) and "cannot open run" in first[2]


def test_bad_options_are_refused(jobs):
    assert "torchrun or srun" in cli("diagnose", jobs / "ddp", "--shared", expect=2).stderr
    assert "above 0" in cli("diagnose", jobs / "ddp", "--wait", "0", expect=2).stderr


@pytest.mark.parametrize(("nodes", "first"), [("gpu[03-05,09],cpu1", "gpu03"), ("a,b", "a"), ("r[1-2]n[3,4]", "r1n3")])
def test_the_first_host_of_a_list(nodes, first):
    assert _relay_links.first_host(nodes) == first


@pytest.mark.parametrize("job", ["ddp", "ddp:nan", "clipped_on_one", "same_data", "outlier", "hang"])
def test_the_excerpts_of_ranks_join_as_whole_recordings_do(jobs, job):
    whole = strict_json(alone(jobs / job, "--json")[1])
    done = cli("diagnose", jobs / job, "--json", env={"OPSCOPE_READ_LIMIT": "1"}, expect=bool(whole["findings"]))
    excerpts = strict_json(done.stdout)
    assert sum("the recording is large" in warning for warning in excerpts["warnings"]) == 1
    for level in ("findings", "suspicions"):
        keys = ("kind", "cause", "step", "rank", "stack", "ranks")
        assert [[one.get(key) for key in keys] for one in excerpts[level]] == [
            [one.get(key) for key in keys] for one in whole[level]
        ]


def test_ranks_share_the_limit_alike_on_one_machine_and_on_several(jobs, tmp_path, monkeypatch):
    size = sum(file.stat().st_size for file in (jobs / "ddp:nan").glob("*/steps-*"))
    monkeypatch.setenv("OPSCOPE_READ_LIMIT", str(size))
    assert "the recording is large" not in alone(jobs / "ddp:nan", "--json")[1]
    monkeypatch.setenv("OPSCOPE_READ_LIMIT", str(size * 3 // 4))
    step = step_of_srun(2)
    first, _ = results([task(one, step, i, "--json") for i, one in enumerate(machines(jobs / "ddp:nan", tmp_path, 2))])
    assert first[:2] == alone(jobs / "ddp:nan", "--json") and "the recording is large" in first[1]
