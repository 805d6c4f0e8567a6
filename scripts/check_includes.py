"""Fails if a layer includes what docs/architecture.md does not allow it, or if folders make a cycle of includes."""

import graphlib
import itertools
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

# A layer may include exactly these, and itself. A subfolder belongs to the nearest layer above it.
MAY_INCLUDE = {
    "base": "",
    "digest": "base",
    "ops": "base",
    "plan": "base",
    "sandbox": "base",
    "vitals": "base",
    "device": "base digest",
    "trace": "base digest ops",
    "import": "base digest ops trace",
    "record": "base device digest ops trace vitals",
    "analysis": "base digest ops trace",
    "report": "analysis base digest trace",
    "report/plan": "base plan report",
    "report/html": "analysis base digest plan report report/plan trace",
    "live": "analysis base digest record report trace",
    "api": "analysis base digest import live record report report/html sandbox trace vitals",
    "api/plan": "analysis api base plan report report/html report/plan trace",
    "cli": "analysis api api/plan base plan report trace",
    "python": "analysis api api/plan base device live ops plan record report sandbox trace vitals",
    "torch": "",
}
CONFINED = {"torch": ("torch/", "ATen/", "c10/"), "python": ("Python.h", "nanobind/")}
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)')


class Include(NamedTuple):
    place: str
    folder: str  # of the including file, below src/; empty for include/
    header: str
    is_quoted: bool

    @property
    def header_folder(self) -> str:
        """Empty for a header that is not in src/."""
        folder = str(PurePosixPath(self.header).parent)
        return folder if self.is_quoted and layer_of(folder) else ""


def layer_of(folder: str) -> str:
    above = (PurePosixPath(folder), *PurePosixPath(folder).parents)
    return next((str(path) for path in above if str(path) in MAY_INCLUDE), "")


def includes(root: Path) -> Iterator[Include]:
    for path in sorted([*root.glob("src/**/*"), *root.glob("include/**/*")]):
        if path.suffix not in (".c", ".cpp", ".cuh", ".h"):
            continue
        folder = str(path.parent.relative_to(root / "src")) if path.is_relative_to(root / "src") else ""
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if match := INCLUDE.match(line):
                yield Include(f"{path}:{number}", folder, match[2], match[1] == '"')


def is_allowed(include: Include) -> bool:
    layer = layer_of(include.folder)
    for owner, prefixes in CONFINED.items():
        if include.header.startswith(prefixes):
            return layer == owner
    allowed = ["", layer, *MAY_INCLUDE.get(layer, "").split()]
    return ".." not in include.header and layer_of(include.header_folder) in allowed


def violations(root: Path) -> Iterator[str]:
    edges: defaultdict[str, dict[str, Include]] = defaultdict(dict)
    for include in includes(root):
        if include.folder and not layer_of(include.folder):
            yield f"{include.place}: {include.folder} is not in a known layer"
        elif not is_allowed(include):
            yield f"{include.place}: {layer_of(include.folder) or 'include/'} may not include {include.header}"
        elif include.header_folder not in ("", include.folder):
            edges[include.folder].setdefault(include.header_folder, include)
    try:
        graphlib.TopologicalSorter(edges).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        yield "these includes make a cycle of folders:"
        for included, including in itertools.pairwise(cycle):
            include = edges[including][included]
            yield f"  {include.place}: {include.header}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1] if sys.argv[1:] else "."))) or None)
