"""The fixture `opscope_golden`. pytest loads this by its entry point."""

import hashlib
import re

import pytest

from opscope.testing import RENEW_FLAG, Golden

LONGEST_NAME = 80


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("opscope").addoption(
        RENEW_FLAG, action="store_true", help="record the golden recordings of the selected tests anew"
    )


def folder_name(test: str) -> str:
    """One that any file system takes, and that no other test of the file has, whatever its parameters."""
    plain = re.sub(r"[^a-z0-9_]+", "-", test.lower()).strip("-")[:LONGEST_NAME]
    return plain if plain == test else f"{plain}-{hashlib.sha256(ascii(test).encode()).hexdigest()[:8]}"


@pytest.fixture
def opscope_golden(request: pytest.FixtureRequest) -> Golden:
    """Call it with a function, whose run must agree with the recording that is kept beside the test."""
    test = request.node.nodeid.partition("::")[2]
    folder = request.path.parent / "golden" / request.path.stem / folder_name(test)
    return Golden(folder, renew=request.config.getoption(RENEW_FLAG))
