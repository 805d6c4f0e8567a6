import gc
import os

import pytest

# Tests run side by side, one on each core.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
pytest.register_assert_rewrite("samples", "support")


@pytest.fixture(autouse=True, scope="module")
def frozen_imports():
    """A recording looks through all objects for a module's parent, and torch and transformers bring a million."""
    gc.collect()
    gc.freeze()


def pytest_unconfigure():
    gc.unfreeze()


@pytest.fixture
def run(tmp_path):
    """A folder to record into."""
    return tmp_path / "run"
