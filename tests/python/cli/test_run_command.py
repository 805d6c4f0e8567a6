"""`opscope run`, on real processes."""

import signal
import subprocess
import sys

import pytest
from samples import assert_begins_as_shown, blocks_of
from support import (
    OPSCOPE,
    REPOSITORY,
    WITHOUT_COVERAGE,
    cli,
    line_in,
    recorded_ops,
    strict_json,
    torchrun,
    warm_python,
    write_script,
)

DEMO = REPOSITORY / "examples" / "left_padding.py"

TRAINING = """
    import os, sys, torch
    model = torch.nn.Linear(4, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    def step():
        model(torch.ones(4)).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
"""


def test_the_demo_is_told_as_the_readme_shows(run):
    plain = subprocess.run([warm_python(), DEMO], capture_output=True, text=True, check=True)
    done = cli("run", "-o", run, DEMO, cwd=REPOSITORY)
    assert done.stdout == plain.stdout
    assert "examples/left_padding.py:19" in done.stderr
    assert done.stderr.endswith(f"  opscope diagnose {run}\n")

    story = cli("diagnose", run, expect=1, cwd=REPOSITORY).stdout
    assert_begins_as_shown(story, blocks_of("README.md", "text")[0])
    (finding,) = strict_json(cli("diagnose", run, "--json", expect=1).stdout)["findings"]
    assert {key: finding[key] for key in ("kind", "phase", "step", "rank", "op", "module", "cause")} == {
        "kind": "nan",
        "phase": "forward",
        "step": 5,
        "rank": 0,
        "op": "aten::_softmax",
        "module": "layers.0",
        "cause": "masked_row",
    }
    assert "written on purpose" in cli("diagnose", run, "--steps", ":5").stdout


def test_stop_on_nan_ends_the_program_with_the_story(run):
    done = cli("run", "-o", run, "--stop-on-nan", DEMO, expect=1, warm=True)
    assert done.stdout.splitlines()[-1].startswith("step 4")
    assert "weights = scores.softmax(dim=-1)" in done.stderr
    assert "Remedy:" in done.stderr
    assert not recorded_ops(run, "--steps", "5", "--phase", "backward")


def test_the_program_gets_its_arguments_input_and_own_sitecustomize(run, tmp_path):
    (tmp_path / "site").mkdir()
    write_script(tmp_path / "site", "import builtins; builtins.customized = True", "sitecustomize.py")
    source = "import sys; print(sys.argv[1:], input(), customized, __name__, 'torch' in sys.modules); sys.exit(7)"
    script = write_script(tmp_path, source)
    for program in ([script], ["-m", "train"], ["-c", source], ["--", sys.executable, script]):
        options = {"cwd": tmp_path, "input": "typed", "env": {"PYTHONPATH": str(tmp_path / "site")}}
        done = cli("run", f"--output={run}", *program, "-o", "--force", "a b", expect=7, **options)
        assert done.stdout == "['-o', '--force', 'a b'] typed True __main__ False\n"
        assert done.stderr.startswith("opscope: nothing was recorded. Either the program ran no PyTorch op, or")
    assert not run.exists()


def test_a_killed_run_keeps_every_finished_step_and_its_last_ops(run, tmp_path):
    source = """
    for _ in range(30):
        step()
    model.weight.register_hook(lambda gradient: (gradient.erf(), os.kill(os.getpid(), 9)))
    step()
    """
    done = cli("run", "-o", run, write_script(tmp_path, TRAINING + source), expect=-signal.SIGKILL)
    assert "The program was ended by SIGKILL in step 30, after" in done.stderr
    assert [op["step"] for op in recorded_ops(run, "--op", "addmm")] == list(range(31))
    assert len(recorded_ops(run, "--phase", "optimizer")) == 60
    last = recorded_ops(run)[-1]
    assert (last["op"], last["step"], last["phase"]) == ("aten::erf", 30, "backward")


def test_a_running_job_can_be_read_and_gets_signals(run, tmp_path):
    source = """
    import signal, time
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(42))
    step()
    print("ready", flush=True)
    time.sleep(300)
    """
    command = [OPSCOPE, "run", "-o", run, write_script(tmp_path, TRAINING + source)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as job:
        job.stdout.readline()
        report = cli("diagnose", run).stdout
        job.terminate()
        assert job.wait() == 42
    assert "1 step" in report
    assert "the process is running" in report


def test_a_full_disk_ends_the_recording_and_not_the_job(run, tmp_path):
    source = """
    import resource
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
    for _ in range(500):
        step()
    print("done")
    """
    done = cli("run", "-o", run, write_script(tmp_path, TRAINING + source), env=WITHOUT_COVERAGE)
    assert done.stdout == "done\n"
    assert done.stderr.count("recording stopped, and the program goes on") == 1
    report = strict_json(cli("diagnose", run, "--json").stdout)
    assert report["partial"]
    assert 10 < report["steps"] < 500


def test_a_missing_compiler_gets_one_message(run, tmp_path):
    env = {"PATH": str(tmp_path), "CXX": "", "OPSCOPE_CACHE": str(tmp_path / "cache")}
    done = cli("run", "-o", run, "-c", "import torch; print(torch.ones(1).item())", env=env)
    assert done.stdout == "1.0\n"
    assert done.stderr.count("apt-get install g++") == 1
    assert "Traceback" not in done.stderr
    assert "apt-get install g++" in cli("setup", env=env, expect=2).stderr


def test_an_adapter_that_was_built_ahead_needs_no_compiler(run, tmp_path):
    assert "ready" in cli("setup").stdout
    cli("run", "-o", run, "-c", "import torch; torch.ones(1)", env={"PATH": str(tmp_path), "CXX": ""})
    assert len(recorded_ops(run)) == 1


def test_torchrun_gives_a_folder_for_each_rank(run, tmp_path):
    source = """
    import torch.distributed as dist
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(model)
    for count in range(3):
        x = torch.full((4,), 0.0 if (count, dist.get_rank()) == (1, 1) else 1.0)
        model(x / x).sum().backward()
        optimizer.step()
    dist.destroy_process_group()
    """
    script = write_script(tmp_path, TRAINING + source)
    cli("run", "-o", run, "--", *torchrun(2, script))
    assert sorted(folder.name for folder in run.iterdir()) == ["rank-0", "rank-1"]
    (finding,) = strict_json(cli("diagnose", run, "--json", expect=1).stdout)["findings"]
    assert (finding["rank"], finding["step"], line_in(finding["stack"], script)) == (1, 1, 15)


def test_spawned_ranks_are_recorded_and_spawned_loader_workers_are_not(run, tmp_path):
    source = """
    import torch
    def main(rank):
        torch.full((1,), rank)
    if __name__ == "__main__":
        data = torch.utils.data.DataLoader(range(4), num_workers=1, multiprocessing_context="spawn")
        print(sum(data).item())
        torch.multiprocessing.start_processes(main, nprocs=2, start_method="fork")
        torch.multiprocessing.spawn(main, nprocs=1)
    """
    assert cli("run", "-o", run, write_script(tmp_path, source)).stdout == "6\n"
    assert sorted(folder.name for folder in run.iterdir()) == ["rank-0", "rank-0.1", "rank-0.2", "rank-1"]
    assert [(op["rank"], op["arguments"]["fill_value"]) for op in recorded_ops(run, "--op", "full")] == [
        (0, 0),
        (0, 0),
        (1, 1),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run"], "needs a program"),
        (["run", "missing.py"], "no script missing.py"),
        (["run", "torchrun", "x.py"], "opscope run -- torchrun"),
        (["run", "--", "no-such-command"], "cannot start no-such-command"),
        (["run", "--stop-on-nans", "x.py"], "no option --stop-on-nans"),
        (["run", "--steps", "a:b", "-c", "pass"], "not a range of steps"),
        (["run", "-o", "/dev/null/run", "-c", "pass"], "cannot create /dev/null/run"),
        (["diagnos"], "did you mean 'diagnose'"),
        (["diagnose"], "DIR is required"),
        (["diagnose", "missing"], "cannot open missing"),
        (["diagnose", "."], "holds no recording"),
        (["show", ".", "--limit", "-1"], "whole number"),
        (["show", ".", "--phase", "backwards"], "did you mean 'backward'"),
    ],
)
def test_trouble_is_one_line_and_leaves_nothing(arguments, message, tmp_path):
    done = cli(*arguments, expect=2, cwd=tmp_path)
    assert message in done.stderr
    assert (done.stderr.count("\n"), done.stdout, list(tmp_path.iterdir())) == (1, "", [])


def test_every_command_has_help_with_examples():
    listing = cli("--help").stdout.split("\n\n")[2]
    for line in listing.splitlines():
        assert f"  opscope {line.split()[0]}" in cli(line.split()[0], "--help").stdout
