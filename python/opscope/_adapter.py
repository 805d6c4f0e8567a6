"""Compiles the adapter against the installed torch, whose observer interface has no stable ABI, and caches it."""

import contextlib
import fcntl
import functools
import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NoReturn

from opscope import _core
from opscope._core import Error

PACKAGE = Path(__file__).parent
SOURCES = PACKAGE / "share" / "opscope" / "torch"
HEADERS = PACKAGE / "include"
OLDEST_TORCH, NEWEST_TORCH = (2, 9), (2, 16)
FLAGS = ["-std=c++20", "-O2", "-DNDEBUG", "-fPIC", "-fvisibility=hidden", "-w"]

# Asked in another process, because importing cpp_extension may initialise CUDA, after which the job cannot fork.
# Its first look is what a dry run's sandbox asks of a Python that loads torch.
PATHS_QUERY = """
import json, os
os.path.exists("/proc/opscope-sandbox")
from torch.utils import cpp_extension
print(json.dumps([cpp_extension.include_paths(), cpp_extension.library_paths()]))
"""


@functools.cache
def library() -> str:
    """Return a path by which to load the adapter, which is built first if need be."""
    warn_of_untested_torch()
    # From a copy in memory, since a loaded file that is cut short would kill the job.
    with system_errors("prepare the torch adapter"), os.fdopen(_core.memory_file("opscope-adapter"), "wb") as copy:
        copy.write(cached_adapter()[1])
        copy.flush()
        # The loader remembers it by this name, so that must not be one by which the program loads a file of its own.
        path = f"/proc/self/task/../fd/{copy.fileno()}"
        _core.load_adapter(path)
    return path


def warn_of_untested_torch() -> str:
    """Return the line that was printed, if any."""
    import torch

    release = tuple(map(int, torch.__version__.split(".")[:2]))
    if OLDEST_TORCH <= release <= NEWEST_TORCH:
        return ""
    tested = "{}.{} to {}.{}".format(*OLDEST_TORCH, *NEWEST_TORCH)
    line = f"opscope: warning: torch {torch.__version__} is untested; opscope supports {tested}"
    print(line, file=sys.stderr)
    return line


def cached_adapter() -> tuple[Path, bytes]:
    import torch

    sources = sorted([*SOURCES.glob("*.cpp"), *SOURCES.rglob("*.h"), *HEADERS.rglob("*.h")])
    build = [torch.__version__, torch.version.git_version, torch.__file__, *FLAGS, *map(Path.read_text, sources)]
    folder = _core.adapter_cache() / f"adapter-torch-{torch.__version__}-{fingerprint(build)}"
    compiler = find_compiler()
    if compiler is None:
        # Compute nodes often have no compiler, and any earlier build will do.
        return next(filter(None, map(read_if_whole, folder.glob("*.so"))), None) or refuse_without_compiler()
    target = folder / f"{fingerprint([run([*compiler, '--version'], 'ask the compiler for its version')])}.so"
    if adapter := read_if_whole(target):
        return adapter
    with exclusive(folder):
        if adapter := read_if_whole(target):
            return adapter
        print(f"opscope: compiling the adapter for torch {torch.__version__}, once", file=sys.stderr)
        return target, compile_adapter(compiler, target)


def with_checksum(code: bytes) -> bytes:
    """The loader passes over what follows a library."""
    return code + hashlib.sha256(code).digest()


def read_if_whole(file: Path) -> tuple[Path, bytes] | None:
    stored = file.read_bytes() if os.access(file, os.R_OK) else b""
    return (file, stored) if with_checksum(stored[: -hashlib.sha256().digest_size]) == stored else None


@contextlib.contextmanager
def system_errors(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # A signal handler's TimeoutError has no number, and is meant for the program.
        if error.errno is None:
            raise
        raise Error(f"cannot {action}: {error}") from None


def fingerprint(parts: Iterable[object]) -> str:
    return hashlib.sha256(ascii(list(parts)).encode()).hexdigest()[:16]


def find_compiler() -> list[str] | None:
    chosen = shlex.split(os.environ.get("CXX", ""))
    candidates = [chosen] if chosen else [["c++"], ["g++"], ["clang++"]]
    return next((command for command in candidates if shutil.which(command[0])), None)


def refuse_without_compiler() -> NoReturn:
    problem = f"CXX names {os.environ['CXX']}, which is missing" if os.environ.get("CXX") else "none was found"
    raise Error(
        f"recording needs a C++20 compiler once, to build opscope's torch adapter, and {problem}. Install g++ "
        "(apt-get install g++, dnf install gcc-c++ or conda install gxx), or set CXX to one"
    )


@contextlib.contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Make the ranks that start together wait for one build."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / "lock").open("a")
    except OSError as error:
        raise Error(f"cannot write in {folder}: {error.strerror}. Set OPSCOPE_CACHE to another folder") from None
    with lock:
        # Without locks, as on some network file systems, each rank builds its own and the rename stays atomic.
        with contextlib.suppress(Error), system_errors("lock"):
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def compile_adapter(compiler: list[str], target: Path) -> bytes:
    import torch

    answer = run([sys.executable, "-P", "-c", PATHS_QUERY], "find torch's headers")
    includes, libraries = json.loads(answer.splitlines()[-1])
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        # As one unit, torch's headers are parsed once.
        unit, compiled, linked = (Path(scratch, f"adapter{suffix}") for suffix in (".cpp", ".o", ".so"))
        unit.write_text("".join(f'#include "{source.name}"\n' for source in sorted(SOURCES.glob("*.cpp"))))
        flags = [*FLAGS, f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"]
        flags += ["-DUSE_DISTRIBUTED"] if torch.distributed.is_available() else []
        flags += [f"-I{SOURCES}", f"-I{HEADERS}", *(f"-isystem{folder}" for folder in includes)]
        # at::parallel_for is inline OpenMP. It is not linked, so that it finds the very runtime that torch has loaded.
        if "clang" not in run([*compiler, "--version"], "ask the compiler for its version"):
            flags.append("-fopenmp")
        command = [*compiler, *flags, "-c", str(unit), "-o", str(compiled)]
        try:
            run([*command, f"-I{SOURCES / 'without_cuda'}"], "compile the torch adapter")
        except Error:
            # A later torch may need more of CUDA's names than that folder has. Its allocator is then not followed.
            run(command, "compile the torch adapter")
        link = [*(f"-L{folder}" for folder in libraries), "-Wl,--no-as-needed", "-ltorch_cpu", "-lc10"]
        run([*compiler, "-shared", str(compiled), *link, "-o", str(linked)], "link the torch adapter")
        code = with_checksum(linked.read_bytes())
        linked.write_bytes(code)
        linked.replace(target)
    return code


def run(command: list[str], purpose: str) -> str:
    environment = {**os.environ, _core.RUN_VARIABLE: "", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    done = subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if done.returncode != 0:
        lines = done.stderr.splitlines()
        reasons = [line for line in lines if "error" in line.lower()][:3] or lines[-3:]
        need = "" if command[0] == sys.executable else "; it takes g++ 11 or newer (on RHEL 8, a gcc-toolset), or clang"
        raise Error("\n  ".join([f"cannot {purpose} with {command[0]}{need}", *reasons]))
    return done.stdout
