"""Runs the README's table of symptoms as it is written, and holds each answer and the line that it blames."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from support import OPSCOPE, REPOSITORY

TABLE = re.findall(
    r"^\| \[(.*?)\]\(\S+\) \|(.*)\| `(opscope .*)` \| (.*) \|$", (REPOSITORY / "README.md").read_text(), re.M
)
# The exit status, and the source line or other detail that the answer must show.
ANSWERS = {
    "The loss is NaN": (1, "weights = scores.softmax(dim=-1)"),
    "It does not learn": (1, "model[2] = nn.Linear(32, 4)"),
    "The loss spikes": (1, "in step 12, begun by the batch"),
    "Two runs differ": (1, "variance = x.var("),
    "It hangs": (1, "dist.all_reduce(total, group=logging_group)"),
    "It runs out of memory": (1, "predictions.append("),
    "Will my script fit?": (0, "24 GiB  39%  optimizer state"),
    "Will a large job fit, and how?": (0, "\nBest "),
}


def test_every_symptom_and_every_example_is_in_the_table():
    assert [row[0] for row in TABLE] == list(ANSWERS)
    named = {name for row in TABLE for name in re.findall(r"examples/(\S+\.py)", row[1])}
    assert named == {path.name for path in (REPOSITORY / "examples").glob("*.py")}


@pytest.mark.parametrize(("symptom", "records", "question", "answer"), TABLE, ids=[row[0] for row in TABLE])
def test_the_answer_is_as_shown(symptom, records, question, answer, tmp_path):
    (tmp_path / "examples").symlink_to(REPOSITORY / "examples")
    environment = os.environ | {"PATH": f"{Path(OPSCOPE).parent}{os.pathsep}{os.environ['PATH']}"}
    said = ""
    for line in [*re.findall("`(.*?)`", records), question]:
        done = subprocess.run(
            line, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
        )
        said += done.stderr
    status, detail = ANSWERS[symptom]
    assert (done.returncode, answer in done.stdout, detail in done.stdout) == (status, True, True), said + done.stdout
