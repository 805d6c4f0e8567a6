"""Runs clang-tidy on every C++ file of a build and on the torch adapter, skipping those that have passed unchanged."""

import hashlib
import importlib.util
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "opscope-tidy"
# From version 22 on it passes over system headers, which takes a third of the time.
TIDY = "clang-tidy-22"
# Tests and benchmarks must draw the same numbers each time.
SEEDS_ARE_MEANT = "--checks=-bugprone-random-generator-seed"


class Unit(NamedTuple):
    file: Path
    flags: list[str]
    options: tuple[str, ...] = ()


def units_of(build: Path) -> list[Unit]:
    units = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = Path(entry["file"])
        words = shlex.split(entry["command"])
        wanted = ("-D", "-I", "-isystem", "-std", "/")
        flags = [word for word in words[1 : words.index("-o")] if word.startswith(wanted)]
        if file.suffix == ".cpp" and any(file.is_relative_to(ROOT / top) for top in ("src", "tests", "benchmarks")):
            units[file] = Unit(file, flags, () if file.is_relative_to(ROOT / "src") else (SEEDS_ARE_MEANT,))
    fuzzer = ROOT / "tests/fuzz/fuzzer.cpp"
    units[fuzzer] = Unit(fuzzer, [*units[fuzzer.with_name("readers.cpp")].flags, '-DOPSCOPE_READER="trace"'])
    return list(units.values())


def adapter_unit(build: Path) -> Unit:
    """With the libtorch example, as one unit, because torch's headers take most of the time."""
    file = build / "adapter.cpp"
    sources = [*sorted(ROOT.glob("src/torch/**/*.cpp")), ROOT / "examples/libtorch/train.cpp"]
    file.write_text("".join(f'#include "{path}"  // NOLINT(bugprone-suspicious-include)\n' for path in sources))
    torch = importlib.util.find_spec("torch")
    assert torch is not None and torch.origin is not None
    flags = [
        "-std=c++20",
        "-DUSE_DISTRIBUTED",
        f"-I{ROOT}/include",
        "-isystem",
        str(Path(torch.origin).parent / "include"),
    ]
    flags += [f"-I{ROOT}/src/torch/libtorch", "-isystem", f"{flags[-1]}/torch/csrc/api/include"]
    return Unit(file, flags, ("--header-filter=/src/torch/|/examples/",))


def complaints(unit: Unit) -> str:
    expanded = subprocess.run(["c++", "-E", "-P", "-C", *unit.flags, unit.file], capture_output=True, check=True).stdout
    content = expanded.replace(bytes(ROOT), b"") + (ROOT / ".clang-tidy").read_bytes() + TIDY.encode()
    stamp = PASSED / hashlib.sha256(content).hexdigest()
    if stamp.exists():
        return ""
    command = [TIDY, "--quiet", f"--config-file={ROOT}/.clang-tidy", *unit.options, str(unit.file)]
    done = subprocess.run([*command, "--", *unit.flags], capture_output=True, text=True)
    if done.returncode != 0:
        return f"{unit.file}:\n{done.stdout or done.stderr}"
    stamp.touch()
    return ""


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    patterns = sys.argv[2:] or [""]
    units = [unit for unit in [adapter_unit(build), *units_of(build)] if any(p in str(unit.file) for p in patterns)]
    PASSED.mkdir(parents=True, exist_ok=True)
    failures = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for report in filter(None, pool.map(complaints, units)):
            print(report, flush=True)
            failures += 1
    print(f"clang-tidy passed {len(units) - failures} of {len(units)} files")
    return failures != 0


if __name__ == "__main__":
    sys.exit(main())
