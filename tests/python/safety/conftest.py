import contextlib
import itertools
import runpy
import sys

import pytest
from safety_support import MLP

import opscope


@pytest.fixture
def trained(tmp_path):
    """Records the perceptron in this process. `recording` has the arguments of record()."""
    train = runpy.run_path(str(MLP))["train"]
    numbers = itertools.count()

    def record(recording=None, **arguments):
        folder = tmp_path / f"run-{next(numbers)}"
        raises = pytest.raises(RuntimeError) if "crash" in arguments else contextlib.nullcontext()
        with raises, opscope.record(folder, **(recording or {})):
            train(**arguments)
        return folder

    return record


@pytest.fixture
def python():
    return sys.executable
