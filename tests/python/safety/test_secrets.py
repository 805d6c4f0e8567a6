"""No secret is stored, or shown from an older recording. Each of them is made up, and holds the word FAKE."""

import base64
import re
import zlib

from safety_support import record
from support import REPOSITORY, cli, write_script

PROGRAM = REPOSITORY / "tests/fixtures/unmasked.py"
ARGUMENTS = ["--db-pass", "FAKEoption", "--set=wandb.key=FAKEnested", '{"api_key": "FAKEjson"}']


def all_text_of(run, tmp_path):
    cli("report", run, "-o", tmp_path / "report.html", expect=0)
    page = (tmp_path / "report.html").read_bytes()
    packed = re.findall(rb"[A-Za-z0-9+/]{200,}={0,2}", page)
    texts = [page, *(zlib.decompressobj(47).decompress(base64.b64decode(part)) for part in packed)]
    texts += [cli("diagnose", run, "--json", expect=1).stdout.encode()]
    texts += [cli(*command, run).stdout.encode() for command in (["show", "--json"], ["vitals"])]
    return b" ".join(texts)


def secrets_in(text):
    return set(re.findall(rb"FAKE\w*", text))


def stored_bytes(run):
    return b" ".join(path.read_bytes() for path in run.rglob("*") if path.is_file())


def test_nothing_is_stored_or_shown(run, tmp_path):
    record(run, PROGRAM, *ARGUMENTS, expect=1)
    text = all_text_of(run, tmp_path) + stored_bytes(run)
    assert secrets_in(text) == set()
    assert b"key = layer(query, key=values, token=***)" in text


def test_an_older_recording_is_masked_as_it_is_read(tmp_path):
    older = REPOSITORY / "tests/fixtures/unmasked"
    assert len(secrets_in(stored_bytes(older))) >= 6
    assert secrets_in(all_text_of(older, tmp_path)) == set()


def test_a_secret_of_the_environment_or_command_is_known_wherever_it_turns_up(run, tmp_path):
    source = """
        import os, sys, torch
        torch.ones(2)
        word = os.environ["DATABASE"][8:-5]
        os.environ["LATE_TOKEN"] = "FAKE" + "late1"
        raise ValueError(f"refused: {os.environ['SERVICE_KEY']}, {sys.argv[2]}, {os.environ['LATE_TOKEN']}, {word}.")
    """
    env = {"SERVICE_KEY": "FAKEvariable", "DATABASE": "db://me:FAKElogin@host"}
    record(run, write_script(tmp_path, source), "--password", "FAKEword", env=env, expect=1)
    assert secrets_in(stored_bytes(run)) == set()
    assert "ValueError: refused: ***, ***, ***, ***." in cli("diagnose", run, expect=1).stdout


def test_the_live_log_is_masked(run):
    log = cli("run", "-o", run, "--vlog", "5", PROGRAM, expect=1, warm=True).stderr.partition("Traceback")[0]
    assert "fixtures::fetch" in log
    assert secrets_in(log.encode()) == set()
