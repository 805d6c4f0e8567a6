"""A small training program whose arguments say how it goes wrong, and ways to launch it."""

from support import PROGRAMS, cli, strict_json

MLP = PROGRAMS / "mlp.py"


def record(folder, *arguments, expect=0, **options):
    cli("run", "-o", folder, *arguments, expect=expect, **options)
    return folder


def answer(*arguments, expect):
    return strict_json(cli(*arguments, "--json", expect=expect).stdout)


def rank_folders(recording):
    return sorted(folder.name for folder in recording.iterdir())


def line_with(file, text):
    (number,) = [number for number, line in enumerate(file.read_text().splitlines(), 1) if text in line]
    return number
