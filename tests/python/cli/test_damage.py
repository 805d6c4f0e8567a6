"""Each command that reads a damaged file says so, and no mistake of the user's costs a recording."""

import os
import resource
import shutil
import subprocess

import pytest
import torch
from support import BINARY, REPOSITORY, WITHOUT_COVERAGE, cli, strict_json

import opscope

FIXTURE = REPOSITORY / "tests" / "fixtures" / "format-1"


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "copy")


@pytest.fixture
def run(tmp_path):
    weight = torch.nn.Parameter(torch.ones(1000))
    optimizer = torch.optim.SGD([weight], lr=0.1)
    with opscope.record(tmp_path / "run") as folder:
        for _ in range(2):
            weight.square().sum().backward()
            optimizer.step()
    return folder


def block_starts(data):
    start = 16
    while start < len(data):
        yield start
        start += 8 + int.from_bytes(data[start : start + 4], "little")


def flip(file, place):
    data = bytearray(file.read_bytes())
    data[place] ^= 0xFF
    file.write_bytes(data)


@pytest.mark.parametrize(("place", "status"), [(0, 2), (40, 2), (-1, 0)])
@pytest.mark.parametrize(
    ("name", "command"), [("vitals.ops", ["vitals"]), ("summary.ops", ["show", "--summary"])], ids=["vitals", "summary"]
)
def test_damage_to_a_small_file_is_named(copy, name, command, place, status):
    assert cli(*command, copy).stderr == ""
    flip(copy / "rank-0" / name, place)
    warning = f"{name} was read only up to byte"
    assert warning in cli(*command, copy, expect=status).stderr
    assert warning in opscope.report(copy).html


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("vitals.ops", ["vitals"]),
        ("summary.ops", ["show", "--summary"]),
        ("index.ops", ["show"]),
        ("steps-00000000.ops", ["show"]),
    ],
)
def test_a_cut_between_blocks_is_noticed(run, name, command):
    assert cli(*command, run).stderr == ""
    file = run / "rank-0" / name
    data = file.read_bytes()
    starts = [0, *block_starts(data)]
    # The vitals' seal only vouches for the index.
    for start in starts[:-1] if name == "vitals.ops" else starts:
        for rest in (b"", bytes(len(data) - start)):
            file.write_bytes(data[:start] + rest)
            done = subprocess.run([BINARY, *command, run], capture_output=True, text=True)
            assert f"{name} was read only up to byte" in done.stderr, start


def test_a_deleted_summary_is_missed(run):
    (run / "rank-0" / "summary.ops").unlink()
    assert "summary.ops is missing" in opscope.report(run).html


def test_a_run_whose_ending_is_lost_is_not_said_to_have_died(tmp_path):
    cli("run", "-o", tmp_path, "-c", "import torch; torch.ones(2) + 1")
    (tmp_path / "rank-0" / "exit.txt").unlink()
    vitals = tmp_path / "rank-0" / "vitals.ops"
    data = vitals.read_bytes()
    vitals.write_bytes(data[: list(block_starts(data))[-2]])
    assert cli("vitals", tmp_path).stdout.startswith("rank 0 had done 0 steps where its record breaks off.")


def test_a_program_may_have_rank_folders_of_its_own(tmp_path):
    own_files = [tmp_path / "rank-0" / "model.pt", tmp_path / "rank-0" / "exit.txt", tmp_path / "rank-1" / "model.pt"]
    for file in own_files:
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")
    for options in ([], ["--force"]):
        cli("run", *options, "-o", tmp_path, "-c", "import torch; torch.ones(2) + 1", warm=True)
        assert opscope.diagnose(tmp_path).to_dict()["warnings"] == []
    assert [file.read_text() for file in own_files] == ["mine"] * 3


@pytest.mark.parametrize(
    ("command", "ending"),
    [
        (["plan", "no-such-model", "--gpus", 8], ".sh"),
        (["balance", "no-such-model"], ".yaml"),
        (["graph", "no-such-run"], ".dot"),
        (["memory", "no-such-run"], ".json"),
        (["report", "no-such-run"], ".html"),
        (["compare", "no-such-run", "nor-this"], ".csv"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_bad_output_is_refused_before_the_work(tmp_path, command, ending):
    os.mkfifo(tmp_path / f"pipe{ending}")
    (tmp_path / f"folder{ending}").mkdir()
    for name, cause in [
        (f"missing/out{ending}", "No such file"),
        (f"folder{ending}", "Is a directory"),
        (f"pipe{ending}", "not a plain file"),
        ("out.docx", ending),
    ]:
        message = cli(*command, "-o", name, cwd=tmp_path, expect=2).stderr
        assert name in message
        assert cause in message


def test_python_can_tell_of_bytes_that_are_not_utf8(run, tmp_path):
    hardware = tmp_path / "latin1.yaml"
    hardware.write_bytes(b"base: caf\xe9\n")
    with pytest.raises(opscope.Error, match=r"caf\\xe9"):
        opscope.estimate("gpt2", hardware=str(hardware))
    renamed = run.rename(tmp_path / os.fsdecode(b"caf\xe9"))
    with pytest.raises(opscope.Error, match=r"caf\\xe9/missing"):
        opscope.diagnose(renamed / "missing")
    steps = renamed / "rank-0" / "steps-00000000.ops"
    steps.write_bytes(steps.read_bytes()[:-1])
    for result in (opscope.diagnose(renamed), opscope.compare(renamed, renamed), opscope.memory(renamed)):
        assert "caf\\xe9/rank-0" in str(result)
        assert result.to_dict()["warnings"]


def test_the_planner_takes_paths_that_are_not_utf8(tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    config = '{"model_type": "gpt2", "n_layer": 2, "n_embd": 64, "n_head": 2, "vocab_size": 256, "n_positions": 128}'
    (folder / "config.json").write_text(config)
    estimate = opscope.estimate(folder, seq=128)
    assert "caf\\xe9" in str(estimate)
    estimate.save(folder / "estimate.json")
    assert strict_json((folder / "estimate.json").read_text()) == estimate.to_dict()


@pytest.mark.parametrize("ending", [".html", ".csv"])
def test_an_output_keeps_its_permissions_and_survives_a_failure(tmp_path, ending):
    output = tmp_path / ("n" * 250 + ending)
    output.touch(0o600)
    cli("compare", FIXTURE, FIXTURE, "-o", output)
    assert output.stat().st_mode & 0o777 == 0o600
    before = output.read_bytes()

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    done = cli("compare", FIXTURE, FIXTURE, "-o", output, preexec_fn=limit_files, env=WITHOUT_COVERAGE, expect=2)
    assert "cannot write" in done.stderr
    assert list(tmp_path.iterdir()) == [output]
    assert output.read_bytes() == before


def test_lost_vitals_are_no_difference_between_runs(copy):
    vitals = copy / "rank-0" / "vitals.ops"
    vitals.write_bytes(vitals.read_bytes()[: len(vitals.read_bytes().rstrip(b"\0")) // 2])
    assert opscope.compare(FIXTURE, copy).to_dict()["settings"] == []


def test_runs_are_called_identical_only_as_far_as_they_could_be_read(copy):
    assert opscope.compare(FIXTURE, copy).to_dict()["partial"] is False
    steps = copy / "rank-0" / "steps-00000000.ops"
    steps.write_bytes(steps.read_bytes()[:-3])
    first_line = "The runs are bit-identical in steps 0-1, as far as they could be read;"
    assert cli("compare", FIXTURE, copy).stdout.startswith(first_line)
    assert strict_json(cli("compare", FIXTURE, copy, "--json").stdout)["partial"] is True


def test_precision_names_the_damage_that_left_it_nothing(copy):
    flip(copy / "rank-0" / "steps-00000000.ops", 0)
    assert "was read only up to byte 0" in cli("precision", copy, expect=2).stderr


@pytest.mark.parametrize("program", ["torchrn", "./missing", str(REPOSITORY / "README.md")])
def test_force_keeps_the_recording_if_the_command_cannot_start(copy, program):
    assert "cannot start" in cli("run", "--force", "-o", copy, "--", program, expect=2).stderr
    assert opscope.compare(FIXTURE, copy).verdict == "identical"


def test_an_output_never_replaces_the_exit_file(copy):
    exit_file = copy / "rank-0" / "exit.txt"
    exit_file.write_text("status 0\n")
    assert "part of a recording" in cli("estimate", "gpt2", "--force", "-o", exit_file, expect=2).stderr
    assert exit_file.read_text() == "status 0\n"


def test_the_folder_above_a_recording_gets_a_hint(copy):
    assert f"Did you mean {copy}?" in cli("diagnose", copy.parent, expect=2).stderr
