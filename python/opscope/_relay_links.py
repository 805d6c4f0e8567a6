"""The links between the first process of a launch and each of the others. docs/ranks.md says who can use them."""

import contextlib
import hashlib
import ipaddress
import os
import re
import socket
import struct
import time
from datetime import timedelta
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from torch._C._distributed_c10d import Store

_LARGEST_VALUE = 4 << 20  # torch's store refuses twice as much
_GREETING_SECONDS = 5.0
_MOST_WRONG_KEYS = 16
_STEP_VARIABLES = ("SLURM_JOB_ID", "SLURM_STEP_ID", "MASTER_PORT")
_KEY_VARIABLES = ("OPSCOPE_SECRET", "SLURM_SRUN_COMM_HOST", "SLURM_SRUN_COMM_PORT", "SLURM_JOB_START_TIME")


class Link(Protocol):
    def send(self, message: bytes) -> None: ...

    def poll(self) -> bytes | None:
        """Return the next message, if there is one."""


class _StoreLink:
    """Messages are numbered values, whose first byte says whether more of the same message follows."""

    def __init__(self, store: "Store", outgoing: str, incoming: str) -> None:
        self._store, self._outgoing, self._incoming = store, outgoing, incoming
        self._sent = self._received = 0
        self._pieces: list[bytes] = []

    def send(self, message: bytes) -> None:
        for start in range(0, len(message) or 1, _LARGEST_VALUE):
            end = start + _LARGEST_VALUE
            value = bytes([end < len(message)]) + message[start:end]
            self._store.set(f"{self._outgoing}/{self._sent}", value)  # type: ignore[arg-type]
            self._sent += 1

    def poll(self) -> bytes | None:
        while self._store.check([key := f"{self._incoming}/{self._received}"]):
            value = self._store.get(key)
            self._store.delete_key(key)
            self._received += 1
            self._pieces.append(value[1:])
            if value[:1] != b"\1":
                message, self._pieces = b"".join(self._pieces), []
                return message
        return None


def links_through_torchrun(index: int, count: int, patience: float) -> dict[int, Link]:
    from torch.distributed import TCPStore  # type: ignore[attr-defined]

    # As for init_process_group, rank 0 serves the store if torchrun has been told not to share its own.
    serves = index == 0 and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True"
    address, port = os.environ.get("MASTER_ADDR", ""), os.environ.get("MASTER_PORT", "")
    if not address or not port.isdigit():
        raise OSError("MASTER_ADDR and MASTER_PORT do not name a store")
    store = TCPStore(address, int(port), is_master=serves, timeout=timedelta(seconds=patience), wait_for_workers=False)
    # The store outlasts a restart, and a script may diagnose several times.
    attempt = f"opscope/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}"
    call = f"{attempt}/{store.add(f'{attempt}/calls of {index}', 1)}"
    return {
        other: _StoreLink(store, f"{call}/{index} to {other}", f"{call}/{other} to {index}")
        for other in (range(1, count) if index == 0 else [0])
    }


class _SocketLink:
    """Uses only the connection's calls for bytes, and none that would unpickle."""

    def __init__(self, connected: socket.socket) -> None:
        connected.setblocking(True)
        self._socket = connected
        self.connection = Connection(os.dup(connected.fileno()))
        self.give_up_after(_GREETING_SECONDS)

    def give_up_after(self, seconds: float) -> None:
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            self._socket.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", int(seconds) + 1, 0))

    def send(self, message: bytes) -> None:
        self.connection.send_bytes(message)

    def poll(self) -> bytes | None:
        return self.connection.recv_bytes() if self.connection.poll() else None


class _AbsentLink:
    def send(self, message: bytes) -> None:
        raise EOFError

    def poll(self) -> bytes | None:
        raise EOFError


def _hash_of(*names: str) -> bytes:
    return hashlib.sha256(repr([os.environ.get(name) for name in names]).encode()).digest()


def first_host(nodes: str) -> str:
    """Return "gpu03" for "gpu[03-05,09],cpu1"."""
    return re.sub(r"\[(\d+)[^]]*]", r"\1", nodes).split(",")[0]


def _meeting_place() -> tuple[str, int]:
    host = os.environ.get("MASTER_ADDR") or first_host(os.environ.get("SLURM_STEP_NODELIST", ""))
    if os.environ.get("SLURM_STEP_NUM_NODES") == "1":
        host = "127.0.0.1"
    if not host:
        raise OSError("neither MASTER_ADDR nor SLURM_STEP_NODELIST names the first machine")
    # Below the ports that Linux hands out, and not MASTER_PORT, on which the job may still be training.
    return host, 20000 + int.from_bytes(_hash_of(*_STEP_VARIABLES), "little") % 9000


def _address_to_serve(host: str) -> str:
    address = socket.gethostbyname(host)
    # Debian gives a machine's own name a loopback address, which the others cannot reach.
    return "" if ipaddress.ip_address(address).is_loopback and host not in (address, "localhost") else address


def _admit(count: int, key: bytes, patience: float) -> dict[int, Link]:
    host, port = _meeting_place()
    awaited = {str(index).encode(): index for index in range(1, count)}
    links: dict[int, Link] = {index: _AbsentLink() for index in awaited.values()}
    deadline, wrong_keys = time.monotonic() + patience, 0
    with socket.create_server((_address_to_serve(host), port), backlog=count) as server:
        while awaited and wrong_keys < _MOST_WRONG_KEYS and (left := deadline - time.monotonic()) > 0:
            server.settimeout(left)
            try:
                link = _SocketLink(server.accept()[0])
                deliver_challenge(link.connection, key)
                answer_challenge(link.connection, key)
                links[awaited.pop(link.connection.recv_bytes(16))] = link
                link.give_up_after(patience)
            except AuthenticationError:
                wrong_keys += 1
            except (OSError, EOFError, KeyError, AssertionError):
                continue
    return links


def _join(index: int, key: bytes, patience: float) -> Link:
    place, deadline = _meeting_place(), time.monotonic() + patience
    while time.monotonic() < deadline:
        with contextlib.suppress(ConnectionError, TimeoutError):
            link = _SocketLink(socket.create_connection(place, timeout=patience))
            link.give_up_after(patience)
            try:
                answer_challenge(link.connection, key)
                deliver_challenge(link.connection, key)
            except (AuthenticationError, AssertionError):
                raise OSError(f"what listens on {place[0]}, port {place[1]}, does not have this step's key") from None
            link.send(str(index).encode())
            return link
        time.sleep(0.1)
    raise TimeoutError(f"process 0 did not answer on {place[0]}, port {place[1]}")


def links_through_srun(index: int, count: int, patience: float) -> dict[int, Link]:
    """srun has no store, so the first task listens until the others have shown that they know the key."""
    key = _hash_of(*_STEP_VARIABLES, *_KEY_VARIABLES)
    return _admit(count, key, patience) if index == 0 else {0: _join(index, key, patience)}
