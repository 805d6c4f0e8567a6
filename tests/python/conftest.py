import os

import pytest

# Tests run side by side, one on each core.
os.environ["OMP_NUM_THREADS"] = "1"
pytest.register_assert_rewrite("support")


@pytest.fixture
def run(tmp_path):
    """A folder to record into."""
    return tmp_path / "run"
