"""A small training program whose arguments say how it goes wrong, and ways to launch it."""

import socket
import sys

from support import PROGRAMS, cli, strict_json

MLP = PROGRAMS / "mlp.py"


def record(folder, *arguments, expect=0, **options):
    cli("run", "-o", folder, *arguments, expect=expect, **options)
    return folder


def answer(*arguments, expect):
    return strict_json(cli(*arguments, "--json", expect=expect).stdout)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def torchrun(ranks, *arguments):
    rendezvous = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    return [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}", *rendezvous, *arguments]


def rank_folders(recording):
    return sorted(folder.name for folder in recording.iterdir())


def line_with(file, text):
    (number,) = [number for number, line in enumerate(file.read_text().splitlines(), 1) if text in line]
    return number
