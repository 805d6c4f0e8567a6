"""Watching and replaying programs/watched.py."""

import json
import struct

from support import PROGRAMS, cli, line_in, strict_json, torchrun

JOB = PROGRAMS / "watched.py"
BAD_SAMPLE = 157


def watch(folder, *arguments, ranks=1, expect=0):
    """The sample is bad for the job and no longer for its replay, which must get it from what was kept."""
    (folder / "poison").touch()
    launcher = ["--", *torchrun(ranks)] if ranks > 1 else []
    done = cli("run", "--watch", "-o", "watched", *launcher, *arguments, cwd=folder, expect=expect)
    (folder / "poison").unlink()
    return done


def replay(folder, *options, expect=1):
    return strict_json(cli("replay", "watched", "-o", "replayed", "--json", *options, cwd=folder, expect=expect).stdout)


def blamed_line(finding, script=JOB):
    return script.read_text().splitlines()[line_in(finding["stack"], script) - 1]


def kept_files(run):
    return sorted(run.glob("rank-*/kept-*"))


def contents_of(file):
    stored = file.read_bytes()
    (size,) = struct.unpack_from("<Q", stored)
    return json.loads(json.loads(stored[8 : 8 + size])["__metadata__"]["contents"])
