"""Runs the examples of the README and of docs/, and holds their links and the API page against the project."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from manual_answers import COMMANDS, PYTHON
from samples import assert_begins_as_shown, blocks_of
from support import BINARY, OPSCOPE, PROGRAMS, REPOSITORY, cli
from warm import warm_python

import opscope

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
TESTS = Path(__file__).parents[1]
IMPORTS = "import opscope\nfrom opscope import planner\n"
MODEL = "from train import batch, model, train\n"


FAULTY = """\
import torch
rows = torch.rand(40, 4) + 1
rows[29] = -1
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters())
for x in torch.utils.data.DataLoader(rows, 4):
    model(x.log()).mean().backward()
    optimizer.step()
"""


def examples(language):
    # The other blocks of shell build and install, which CI, scripts/wheel and test_libtorch.py do.
    return {
        f"{page.stem}-{number}": block
        for page in PAGES
        for number, block in enumerate(blocks_of(page, language))
        if language != "sh" or block.startswith("opscope")
    }


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    cli("run", "-o", folder / "today", REPOSITORY / "examples/left_padding.py", warm=True)
    cli("run", "-o", folder / "fp32", PROGRAMS / "manual.py", warm=True)
    cli("run", "-o", folder / "bf16", PROGRAMS / "manual.py", "--bf16", warm=True)
    return folder


@pytest.fixture
def project(tmp_path, recordings, example):
    """A reader's folder, with the files that the example names and does not make itself."""
    shutil.copytree(TESTS / "plan/samples", tmp_path, dirs_exist_ok=True)
    shutil.copytree(TESTS / "dumps/fixtures", tmp_path / "logs")
    shutil.copy(tmp_path / "logs/log_of_zero/worker_cpu", tmp_path / "workerlog.0")
    (tmp_path / "package").mkdir()
    for script in ("train.py", "package/train.py"):
        shutil.copy(PROGRAMS / "manual.py", tmp_path / script)
    (tmp_path / "faulty.py").write_text(FAULTY)
    (tmp_path / "ours.yaml").write_text("matmul_efficiency: 0.6\n")
    made = re.findall(r'(?:run -o |record\(")runs/(\w+)', example)
    shutil.copytree(recordings, tmp_path / "runs", ignore=shutil.ignore_patterns(*made))
    return tmp_path


@pytest.fixture(scope="module")
def quick_commands(tmp_path_factory):
    """A folder for PATH, whose commands start the warm Python."""
    folder = tmp_path_factory.mktemp("bin")
    (folder / "opscope").symlink_to(BINARY)
    (folder / "torchrun").write_text(f'#!/bin/sh\nexec {warm_python()} -m torch.distributed.run "$@"\n')
    (folder / "torchrun").chmod(0o755)
    return folder


def execute(line, folder, commands):
    env = os.environ | {"PATH": f"{commands}{os.pathsep}{os.environ['PATH']}", "OPSCOPE_PYTHON": warm_python()}
    return subprocess.run(line, shell=True, cwd=folder, env=env, capture_output=True, text=True, timeout=600)


def says(done, pattern):
    output = done.stdout + done.stderr
    return output == "" if pattern is None else re.search(f"^{pattern}", output, re.M)


def test_each_answer_has_its_example():
    assert (set(COMMANDS), set(PYTHON)) == (set(examples("sh")), set(examples("python")))


@pytest.mark.parametrize(("name", "example"), examples("sh").items(), ids=examples("sh"))
def test_commands_answer_as_they_should(name, example, project, quick_commands):
    for line, (status, pattern) in zip(example.splitlines(), COMMANDS[name], strict=True):
        # A newcomer's first commands run just as they are typed.
        is_fresh = name.startswith(("README", "tensorboard", "watch")) or "--dry-run" in line
        done = execute(line, project, Path(OPSCOPE).parent if is_fresh else quick_commands)
        assert done.returncode == status and says(done, pattern), f"{line}\n{done.stdout}{done.stderr}"
        for output in re.findall(r" -o (\S+)", line):
            assert (project / output).exists(), line


@pytest.mark.parametrize(("name", "example"), examples("python").items(), ids=examples("python"))
def test_python_answers_as_it_should(name, example, project):
    needs_model = re.search(r"\b(model|train)\(", example)
    (project / "example.py").write_text(IMPORTS + (MODEL if needs_model else "") + example)
    done = subprocess.run([warm_python(), "example.py"], cwd=project, capture_output=True, text=True, timeout=600)
    pattern, files = PYTHON[name]
    assert done.returncode == 0 and says(done, pattern), done.stdout + done.stderr
    assert [file for file in files if not any(project.glob(file))] == []


@pytest.mark.parametrize("example", examples("console").values(), ids=examples("console"))
def test_a_transcript_is_what_its_command_prints(example):
    command, shown = example.removeprefix("$ opscope ").split("\n", 1)
    assert_begins_as_shown(cli(*shlex.split(command)).stdout, shown.removesuffix("  ...\n"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_api_page_has_every_public_name():
    listed = set(re.findall(r"`(\w+)", (REPOSITORY / "docs/api.md").read_text()))
    assert set(opscope.__all__) - listed == set()
