"""Runs clang-tidy on every C++ file of a build and on the torch adapter, skipping what has passed unchanged.

Usage: tidy.py BUILD_DIR [PART_OF_PATH...]. Files chosen by their path are checked one by one.
"""

import hashlib
import importlib.util
import json
import os
import re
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
    files: tuple[Path, ...]
    flags: list[str]
    options: tuple[str, ...] = ()

    def one_by_one(self) -> list["Unit"]:
        return [self._replace(files=(file,)) for file in self.files]


def sources_of(compiled: Path) -> tuple[Path, ...]:
    if compiled.parent.name == "Unity":
        return sum(map(sources_of, map(Path, re.findall(r'#include "(.+)"', compiled.read_text()))), ())
    is_ours = any(compiled.is_relative_to(ROOT / top) for top in ("src", "tests", "benchmarks"))
    return (compiled,) if is_ours and compiled.suffix == ".cpp" else ()


def units_of(build: Path) -> list[Unit]:
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        # Without the precompiled header, a missing include shows.
        words = [word for word in words if not word.endswith("cmake_pch.hxx")]
        wanted = ("-D", "-I", "-isystem", "-std", "/")
        flags = [word for word in words[1 : words.index("-o")] if word.startswith(wanted)]
        if files := sources_of(Path(entry["file"])):
            units.append(Unit(files, flags, () if files[0].is_relative_to(ROOT / "src") else (SEEDS_ARE_MEANT,)))
    readers = next(unit for unit in units if ROOT / "tests/fuzz/readers.cpp" in unit.files)
    units.append(Unit((ROOT / "tests/fuzz/fuzzer.cpp",), [*readers.flags, '-DOPSCOPE_READER="trace"']))

    # Some test programs compile a few of the library's files again.
    seen: set[Path] = set()
    distinct = []
    for unit in sorted(units, key=lambda unit: -len(unit.files)):
        if not seen.issuperset(unit.files):
            seen.update(unit.files)
            distinct.append(unit)
    return distinct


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
    return Unit((file,), flags, ("--header-filter=/src/torch/|/examples/",))


def complaint(file: Path, flags: list[str], options: tuple[str, ...]) -> str:
    expanded = subprocess.run(["c++", "-E", "-P", "-C", *flags, file], capture_output=True, check=True).stdout
    content = expanded.replace(bytes(ROOT), b"") + (ROOT / ".clang-tidy").read_bytes() + TIDY.encode()
    stamp = PASSED / hashlib.sha256(content).hexdigest()
    if stamp.exists():
        return ""
    command = [TIDY, "--quiet", f"--config-file={ROOT}/.clang-tidy", *options, str(file)]
    done = subprocess.run([*command, "--", *flags], capture_output=True, text=True)
    if done.returncode != 0:
        return f"{file}:\n{done.stdout or done.stderr}"
    stamp.touch()
    return ""


def pass_together(unit: Unit, build: Path) -> bool:
    """Check a folder's files as one text, which parses their headers once.

    They are pasted, since some checks skip included files, and in the reverse of the build's order, to expose a file
    that leans on one before it. The #undef makes the check for duplicate includes start afresh.
    """
    pasted = build / "tidy" / unit.files[0].relative_to(ROOT)
    pasted.parent.mkdir(parents=True, exist_ok=True)
    pasted.write_text("#undef NEXT_FILE\n".join(file.read_text() for file in reversed(unit.files)))
    return not complaint(pasted, [*unit.flags, "-iquote", str(unit.files[0].parent)], unit.options)


def complaints(unit: Unit, build: Path) -> list[str]:
    if len(unit.files) > 1:
        if pass_together(unit, build):
            return []
        print(f"Checking the files of {unit.files[0].parent.relative_to(ROOT)} one by one", flush=True)
    return list(filter(None, (complaint(file, unit.flags, unit.options) for file in unit.files)))


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    units = [adapter_unit(build), *units_of(build)]
    if patterns := sys.argv[2:]:
        singles = (single for unit in units for single in unit.one_by_one())
        units = [single for single in singles if any(pattern in str(single.files[0]) for pattern in patterns)]
    PASSED.mkdir(parents=True, exist_ok=True)
    failures = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for reports in pool.map(lambda unit: complaints(unit, build), units):
            for report in reports:
                print(report, flush=True)
            failures += len(reports)
    total = sum(len(unit.files) for unit in units)
    print(f"clang-tidy passed {total - failures} of {total} files")
    return failures != 0


if __name__ == "__main__":
    sys.exit(main())
