"""With a small OPSCOPE_READ_LIMIT, a short recording is read as a large one is."""

import json
import subprocess

from support import BINARY, strict_json

# A stretch and a window for each step, and a few steps for each.
LIMITS = ("1", "24KB")
NOTE = "the recording is large"


def answer(command, run, limit, *options):
    done = subprocess.run(
        [BINARY, command, run, "--json", *options], capture_output=True, text=True, env={"OPSCOPE_READ_LIMIT": limit}
    )
    assert done.stdout, done.stderr
    return done.returncode, strict_json(done.stdout)


def whole_and_excerpts(run, limit, *options):
    """Both diagnoses, less the note on the excerpt, which must be there unless all had to be read in the end."""
    status, whole = answer("diagnose", run, "1TB", *options)
    own_status, excerpts = answer("diagnose", run, limit, *options)
    notes = [warning for warning in excerpts["warnings"] if NOTE in warning]
    assert NOTE not in json.dumps(whole)
    assert own_status == status, excerpts
    assert excerpts["partial"] == (whole["partial"] or bool(notes))
    excerpts["warnings"] = [warning for warning in excerpts["warnings"] if warning not in notes]
    excerpts["partial"] = whole["partial"]
    return whole, excerpts, bool(notes)


def without_harmless_steps(diagnosis):
    """A mask is listed only for the steps that were read."""
    return diagnosis | {"harmless": [entry | {"steps": entry["steps"][0]} for entry in diagnosis["harmless"]]}
