"""`furnish DIR` makes some files. `work DIR` changes them by many routes, and prints what it finds after each."""

import ctypes
import mmap
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

LARGE = 300 << 20


def furnish():
    for name in ("a", "b", "c", "d", "e", "f", "g", "old/1", "old/deep/2", "kept/3", "full/4"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"<{name}>")
    Path("link").symlink_to("kept")
    os.link("g", "twin")
    with sqlite3.connect("runs.db") as database:
        database.execute("create table runs (loss)")
    with Path("large").open("wb") as file:
        file.truncate(LARGE)


def shell(command):
    return subprocess.run(["sh", "-c", command], capture_output=True, text=True, check=True).stdout


def through_libc():
    libc = ctypes.CDLL(None)
    libc.fopen.restype = ctypes.c_void_p
    file = ctypes.c_void_p(libc.fopen(b"c", b"w"))
    libc.fputs(b"native", file)
    libc.fclose(file)


def through_mapping(name):
    with Path(name).open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[:1] = b"!"
        return memory[:3]


def into_large():
    with Path("large").open("r+b") as file:
        return file.write(b"lost")


def into_database():
    with sqlite3.connect("runs.db") as database:
        database.execute("insert into runs values (1)")
    return sqlite3.connect("runs.db").execute("select * from runs").fetchall()


def through_descriptors():
    folder, file = os.open("kept", os.O_RDONLY), os.open("f", os.O_RDONLY)
    os.write(os.open("5", os.O_WRONLY | os.O_CREAT, dir_fd=folder), b"five")
    os.fchmod(file, 0o600)
    os.utime(file, (1, 1))
    Path(f"/proc/self/fd/{file}").write_text("reopened")


def in_new_folder():
    home = Path.cwd()
    Path("new/deeper").mkdir(parents=True)
    os.chdir("new/deeper")
    Path("../../a").write_text(f"from {Path.cwd().relative_to(home)}")
    os.chdir(home)


def through_socket():
    with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
        server.bind("new/socket")
        server.listen()
        client.connect("new/socket")
        Path("new/socket").unlink()


def through_nameless_file():
    with tempfile.TemporaryFile(dir=".") as file:
        file.write(b"brief")
        file.seek(0)
        return file.read()


CHORES = [
    lambda: Path("a").write_text("replaced"),
    lambda: shell("printf more >> b"),
    through_libc,
    lambda: through_mapping("d"),
    lambda: through_mapping("large"),
    into_large,
    lambda: os.truncate("e", 1),
    into_database,
    through_descriptors,
    lambda: (Path("draft").write_text("draft"), Path("draft").replace("b").name),
    lambda: Path("c").rename("old/c").name,
    lambda: Path("old").rename("older").name,
    lambda: Path("older/deep/2").write_text("changed after the move"),
    lambda: shutil.copytree("older", "copy"),
    lambda: shutil.rmtree("older"),
    lambda: Path("old").mkdir(),
    lambda: Path("link/3").write_text("through a link"),
    lambda: (Path("link").unlink(), Path("link").symlink_to("copy"), Path("link/1").read_text()),
    lambda: (os.link("b", "b2"), Path("b2").write_text("both")),
    lambda: (os.link("e", "e2"), Path("e").unlink(), Path("e2").write_text("alone")),
    lambda: Path("twin").unlink(),
    lambda: (Path("g").chmod(0o600), os.utime("g", (1, 1))),
    in_new_folder,
    through_socket,
    through_nameless_file,
    lambda: shell("cp a f && mv f new/f && sed -i s/from/to/ a && rm -r copy/deep && tar cf t kept && tar xf t -C new"),
    lambda: shell("rm t; printf '#!/bin/sh\\necho ran' > new/run; chmod +x new/run; new/run; find . | sort"),
    lambda: Path("full").rmdir(),
    lambda: Path("kept").mkdir(),
    lambda: Path("missing/x").write_text(""),
    lambda: Path("a/x").write_text(""),
    lambda: Path("c").read_text(),
    lambda: Path("g").touch(exist_ok=False),
    lambda: Path("kept").replace("full"),
    lambda: Path("full").unlink(),
]


def work():
    for chore in CHORES:
        try:
            result = chore()
        except OSError as error:
            result = error.strerror
        files = (path for path in sorted(Path().rglob("*")) if path.name not in ("large", "runs.db", "t"))
        print(repr(result), {str(path): path.read_text() if path.is_file() else path.is_dir() for path in files})


Path(sys.argv[2]).mkdir(exist_ok=True)
os.chdir(sys.argv[2])
{"furnish": furnish, "work": work}[sys.argv[1]]()
