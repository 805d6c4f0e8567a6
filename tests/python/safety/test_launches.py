"""Every launch is recorded, in folders of its own, and deletes nothing but an earlier recording."""

import contextlib
import os
import shlex
import shutil
import subprocess

import pytest
import torch
from safety_support import MLP, answer, rank_folders, record
from support import OPSCOPE, REPOSITORY, cli, recorded_ops, torchrun, write_script
from warm import warm_python

import opscope

ONE_OP = "import torch; torch.ones(2)"


def one_op(run, **options):
    with opscope.record(run, **options):
        torch.ones(2)


@contextlib.contextmanager
def waiting_job(run, *command, env=None):
    """Runs the command under `opscope run` until the block ends. It has claimed the folder by then."""
    waiter = ["sh", "-c", "echo waiting; read line", *command]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": {**os.environ, **(env or {})}}
    with subprocess.Popen([OPSCOPE, "run", "-o", run, "--", *waiter], **options) as job:
        assert job.stdout.readline() == b"waiting\n"
        yield job


@pytest.fixture
def as_rank(monkeypatch):
    def become(rank, size):
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", str(size))

    return become


@pytest.mark.parametrize("launch", ["PYTHONPATH=. {python}", "env -u PYTHONPATH {python}", "{python} -I"])
def test_a_launcher_may_do_as_it_likes_with_pythonpath(launch, run, tmp_path, python):
    write_script(tmp_path, "print('customized')", "sitecustomize.py")
    done = cli("run", "-o", run, "--", "sh", "-c", f"{launch.format(python=python)} -c '{ONE_OP}'", cwd=tmp_path)
    assert len(recorded_ops(run)) == 1
    assert done.stdout == ("customized\n" if launch.startswith("PYTHONPATH") else "")


def test_the_variables_that_deepspeed_exports_are_enough(tmp_path, python):
    """Its launcher pastes those with certain prefixes into a remote shell's command, without escaping them."""
    run = tmp_path / "a 'folder', $HOME %h"
    source = f"""
        import os, subprocess
        exports = "".join(f"export {{key}}={{os.environ[key]}}; " for key in os.environ if key.startswith("PYTHON"))
        assert not set(exports) & set("%,")
        command = exports + {shlex.join([python, "-c", ONE_OP + "; torch.zeros(2)"])!r}
        subprocess.run(["sh", "-c", command], env={{key: os.environ[key] for key in ("PATH", "HOME")}}, check=True)
    """
    done = cli("run", "-o", run, "--skip-op", "zeros", "--vlog", "1", write_script(tmp_path, source))
    assert [op["op"] for op in recorded_ops(run)] == ["aten::ones"]
    assert "aten::ones" in done.stderr


def test_a_folder_in_use_is_refused_whatever_the_options(run):
    with waiting_job(run):
        for options in ([], ["--force"]):
            assert "is still running" in cli("run", *options, "-o", run, "--", "true", expect=2).stderr
        with pytest.raises(opscope.Error, match="is still running"):
            one_op(run, overwrite=True)
    one_op(run)
    assert rank_folders(run) == ["rank-0"]


def test_a_killed_launch_leaves_the_folder_free(run):
    with waiting_job(run) as job:
        job.kill()
    one_op(run)
    assert rank_folders(run) == ["rank-0"]


def test_a_rank_that_outlives_its_launcher_keeps_its_recording(run, python):
    command = [OPSCOPE, "run", "-o", run, "--", "sh", "-c", 'exec 3<&0; "$@" <&3 &', "sh", python, MLP, "wait=5"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as launcher:
        assert (launcher.stdout.readline(), launcher.wait()) == (b"waiting\n", 0)
        assert "is still running" in cli("run", "--force", "-o", run, "--", "true", expect=2).stderr
        launcher.stdin.close()
        assert launcher.stdout.read() == b"finished\n"


def test_of_jobs_that_start_together_one_gets_the_folder(run):
    command = [OPSCOPE, "run", "-o", run, "--", "sh", "-c", "echo mine; read line"]
    with contextlib.ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        jobs = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(8)]
        assert sorted(job.stdout.readline() for job in jobs) == [b""] * 7 + [b"mine\n"]


SRUN = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_PROCID": "0"}


@pytest.mark.parametrize(
    ("words", "first", "second", "status"),
    [
        ([], SRUN, SRUN | {"SLURM_PROCID": "1"}, 0),
        ([], SRUN, SRUN, 2),
        ([], SRUN, SRUN | {"SLURM_PROCID": "1", "SLURM_JOB_ID": "8"}, 2),
        ([], {"NODE_RANK": "0"}, {"NODE_RANK": "1"}, 0),
        ([], {"OPSCOPE_JOB": "a"}, {"OPSCOPE_JOB": "a"}, 0),
        ([], {"OPSCOPE_JOB": "a"}, {"OPSCOPE_JOB": "b"}, 2),
        (["--nnodes=2"], {}, {}, 0),
        (["--nnodes", "1"], {}, {}, 2),
    ],
)
def test_the_parts_of_one_job_share_a_folder(words, first, second, status, run):
    with waiting_job(run, *words, env=first):
        cli("run", "-o", run, "--", "true", *words, env=second, expect=status)


@pytest.mark.parametrize("order", [(0, 1), (1, 0), (1,)])
@pytest.mark.parametrize("old_size", [2, 4])
def test_a_rerun_leaves_no_rank_of_the_old_run(order, old_size, run, as_rank):
    for rank in range(old_size):
        as_rank(rank, old_size)
        with opscope.record(run):
            torch.zeros(2)
    with pytest.raises(opscope.Error, match="already holds"):
        one_op(run)
    for rank in order:
        as_rank(rank, 2)
        one_op(run, overwrite=True)
    assert [(op["rank"], op["op"]) for op in recorded_ops(run)] == [(rank, "aten::ones") for rank in sorted(order)]


def test_force_under_srun_replaces_the_ranks_of_all_tasks(run):
    record(run, "--", *torchrun(2, MLP, "nan=2", warm=True), env=SRUN)
    record(run, "--force", MLP, env=SRUN | {"SLURM_STEP_ID": "1"}, warm=True)
    assert (rank_folders(run), answer("diagnose", run, expect=0)["findings"]) == (["rank-0"], [])


def test_force_deletes_only_what_opscope_wrote(run, tmp_path):
    older = shutil.copytree(REPOSITORY / "tests/fixtures/format-1", tmp_path / "older")
    one_op(run, save_tensors="ones")
    (run / "rank-1").symlink_to(older / "rank-0")
    mine = ["notes.txt", "rank-0/model.ops", "rank-0/steps-1.ops", "rank-0/tensors/model.safetensors"]
    mine += ["rank-0/tensors/00000100-model.safetensors", "rank-2/exit.txt", "rank-2/graph.ops"]
    for name in mine:
        (run / name).parent.mkdir(exist_ok=True)
        (run / name).write_text("mine")
    cli("run", "--force", "-o", run, "--", "true")
    assert sorted(str(path.relative_to(run)) for path in run.rglob("*") if not path.is_dir()) == sorted(mine)
    assert (older / "rank-0/index.ops").exists()
    (run / "rank-0/steps-1.ops").unlink()
    cli("run", "-o", run, MLP, warm=True)
    assert opscope.diagnose(run).warnings == []


@pytest.mark.parametrize("under_run", [True, False])
def test_the_rank_is_torch_distributeds(under_run, run, tmp_path, python):
    """As under Lightning's launcher, rank 0 starts the others, and all have run ops before they know their ranks."""
    source = f"""
        import contextlib, os, subprocess, sys, opscope, torch
        from torch.distributed import barrier, destroy_process_group, init_process_group
        rank = int(sys.argv[1])
        with {"contextlib.nullcontext()" if under_run else f"opscope.record('{run}')"}:
            torch.ones(2)
            env = {"None" if under_run else "{**os.environ, 'LOCAL_RANK': '1'}"}
            other = subprocess.Popen([sys.executable, __file__, "1"], env=env) if rank == 0 else None
            init_process_group("gloo", "file://{tmp_path}/store", rank=rank, world_size=2)
            torch.full((1,), rank)
            barrier()
            destroy_process_group()
            if other:
                assert other.wait() == 0
    """
    script = write_script(tmp_path, source)
    subprocess.run([*([OPSCOPE, "run", "-o", run] if under_run else [python]), script, "0"], check=True)
    assert rank_folders(run) == ["rank-0", "rank-1"]
    assert [(op["rank"], op["arguments"]["fill_value"]) for op in recorded_ops(run, "--op", "full")] == [(0, 0), (1, 1)]
    assert {process["Run.state"] for process in opscope.vitals(run).values()} == {"finished"}


def test_spawned_ranks_may_each_call_record(run, tmp_path):
    source = f"""
        import opscope, torch
        def main(index):
            with opscope.record("{run}", overwrite=True):
                torch.ones(2)
        for ranks in (3, 2):
            torch.multiprocessing.start_processes(main, nprocs=ranks, start_method="fork")
    """
    subprocess.run([warm_python(), write_script(tmp_path, source)], check=True)
    assert rank_folders(run) == ["rank-0", "rank-1"]
