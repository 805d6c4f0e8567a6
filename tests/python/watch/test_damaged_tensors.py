"""A kept step or saved tensors whose header has a number that is no count."""

import shutil
import struct

import pytest
from support import REPOSITORY, cli


@pytest.mark.parametrize("number", [b"1e20", b"-2", b"2.5"])
@pytest.mark.parametrize("place", [b'"shape":[%s', b'world_size\\":%s'])
def test_a_number_that_is_no_count_is_damage(place, number, tmp_path):
    run = shutil.copytree(REPOSITORY / "tests/fixtures/facts/watched", tmp_path / "run")
    (file,) = run.glob("*/kept-*")
    stored = file.read_bytes()
    end = 8 + struct.unpack("<Q", stored[:8])[0]
    header = stored[8:end].replace(place % b"1", place % number, 1)
    assert header != stored[8:end]
    file.write_bytes(struct.pack("<Q", len(header)) + header + stored[end:])
    assert f"{file} is damaged" in cli("replay", run, "-o", tmp_path / "out", expect=2).stderr
