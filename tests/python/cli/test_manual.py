"""Runs the examples of the README and of docs/, and holds their links and the API page against the project."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import PROGRAMS, REPOSITORY, cli

import opscope

pytestmark = pytest.mark.xdist_group("manual")

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
TESTS = Path(__file__).parents[1]
IMPORTS = "import opscope\nfrom opscope import planner\n"
MODEL = "from train import batch, model, train\n"


def examples(language):
    for page in PAGES:
        for number, block in enumerate(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)):
            # The other blocks of shell build and install, which CI, scripts/wheel and test_libtorch.py do.
            if language == "python" or block.startswith("opscope"):
                yield pytest.param(block, id=f"{page.stem}-{number}")


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    cli("run", "-o", folder / "today", REPOSITORY / "examples/left_padding.py")
    cli("run", "-o", folder / "fp32", PROGRAMS / "manual.py")
    cli("run", "-o", folder / "bf16", PROGRAMS / "manual.py", "--bf16")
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
    (tmp_path / "ours.yaml").write_text("matmul_efficiency: 0.6\n")
    made = re.findall(r'(?:run -o |record\(")runs/(\w+)', example)
    shutil.copytree(recordings, tmp_path / "runs", ignore=shutil.ignore_patterns(*made))
    return tmp_path


def execute(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        command, cwd=folder, env={**os.environ, "PATH": path}, capture_output=True, text=True, timeout=600
    )


@pytest.mark.parametrize("example", list(examples("sh")))
def test_commands_run(example, project):
    for line in example.splitlines():
        done = execute(["bash", "-c", line], project)
        # 1 says that there is a finding, except from `run`, which passes on its program's status.
        assert done.returncode in ((0,) if line.startswith("opscope run") else (0, 1)), line + "\n" + done.stderr
        for output in re.findall(r" -o (\S+)", line):
            assert (project / output).exists(), line


@pytest.mark.parametrize("example", list(examples("python")))
def test_python_runs(example, project):
    needs_model = re.search(r"\b(model|train)\(", example)
    (project / "example.py").write_text(IMPORTS + (MODEL if needs_model else "") + example)
    done = execute([sys.executable, "example.py"], project)
    assert done.returncode == 0, done.stderr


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
