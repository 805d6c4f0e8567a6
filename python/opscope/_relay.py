"""Carries the messages of a shared `opscope diagnose` between the first process and the others.

The program starts this module with a socket as its standard input. Each of the others sends an offer, gets its share,
and sends an answer. The messages are bytes that only the program reads, and an empty one is a sign of life.
"""

import contextlib
import select
import socket
import struct
import sys
import time
from collections.abc import Callable

from opscope._relay_links import Link, links_through_srun, links_through_torchrun

_LENGTH = struct.Struct("<Q")
_RECEIPT = b"."
_POLL_SECONDS = 0.02
_SIGNS_OF_LIFE = 6  # within the patience


class _Program:
    def __init__(self) -> None:
        self._socket = socket.socket(fileno=sys.stdin.fileno())

    def has_spoken(self, seconds: float) -> bool:
        return bool(select.select([self._socket], [], [], seconds)[0])

    def send(self, message: bytes) -> None:
        self._socket.sendall(_LENGTH.pack(len(message)) + message)

    def receive(self) -> bytes:
        return self._read(_LENGTH.unpack(self._read(_LENGTH.size))[0])

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (more := self._socket.recv(size - len(data))):
                sys.exit(0)  # the program has ended, and has said why
            data += more
        return bytes(data)


def _collect(links: dict[int, Link], patience: float, on_message: Callable[[Link], None]) -> dict[int, bytes]:
    """Wait for a message on each link. One that breaks, or is silent for too long, is removed."""
    heard = dict.fromkeys(links, time.monotonic())
    messages: dict[int, bytes] = {}
    while heard:
        time.sleep(_POLL_SECONDS)
        for index in list(heard):
            try:
                while (message := links[index].poll()) == b"":
                    heard[index] = time.monotonic()
                if message:
                    messages[index] = message
                    del heard[index]
                    on_message(links[index])
                elif time.monotonic() > heard[index] + patience:
                    raise TimeoutError
            except (OSError, EOFError):
                del links[index]
                heard.pop(index, None)
    return messages


def _lead(program: _Program, links: dict[int, Link], patience: float) -> None:
    others = list(links)
    offers = _collect(links, patience, lambda _: None)
    for index in others:
        program.send(offers.get(index, b""))
    for index in others:
        share = program.receive()
        with contextlib.suppress(KeyError, OSError):
            links[index].send(share)
    answers = _collect(links, patience, lambda link: link.send(_RECEIPT))
    for index in others:
        program.send(answers.get(index, b""))


def _pass_on(program: _Program, first: Link, patience: float) -> None:
    while not program.has_spoken(patience / _SIGNS_OF_LIFE):
        first.send(b"")
    first.send(program.receive())


def _follow(program: _Program, first: Link, patience: float) -> None:
    _pass_on(program, first, patience)
    # The first process may itself have to wait that long for another.
    if not (share := _collect({0: first}, 2 * patience, lambda _: None).get(0)):
        raise TimeoutError("process 0 did not answer")
    program.send(share)
    _pass_on(program, first, patience)
    # A connection that is closed too early may lose the answer. If no receipt comes, the first process tells of that.
    with contextlib.suppress(RuntimeError):
        _collect({0: first}, patience, lambda _: None)
    program.send(_RECEIPT)


def main() -> None:
    launcher, index, count, patience = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4])
    program = _Program()
    try:
        links = (links_through_torchrun if launcher == "torchrun" else links_through_srun)(index, count, patience)
        if index == 0:
            _lead(program, links, patience)
        else:
            _follow(program, links[0], patience)
    except (OSError, EOFError, RuntimeError, ImportError) as error:
        cause = str(error).partition("\n")[0] or "the connection was closed"
        # Before the socket closes, at which the program ends this process.
        print(f"opscope: process {index} of {launcher}: {cause}", file=sys.stderr, flush=True)
        sys.exit(1)


if __name__ == "__main__":
    main()
