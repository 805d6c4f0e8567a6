import subprocess
from pathlib import Path

import pytest
from support import BINARY


@pytest.fixture
def samples():
    return Path(__file__).parent / "samples"


@pytest.fixture
def command(tmp_path):
    """Runs `opscope` in a scratch folder, and checks its exit status."""

    def run(*arguments, status=0):
        done = subprocess.run([BINARY, *map(str, arguments)], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def edited(samples, tmp_path):
    """A copy of a sample with one passage replaced."""

    def edit(name, old, new):
        text = (samples / name).read_text()
        assert old in text
        (tmp_path / name).write_text(text.replace(old, new))
        return tmp_path / name

    return edit
