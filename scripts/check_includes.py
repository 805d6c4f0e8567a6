"""Fails if a layer includes what docs/architecture.md does not allow it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A layer may also include whatever those that it names may.
BELOW = {
    "base": [],
    "digest": ["base"],
    "vitals": ["base"],
    "plan": ["base"],
    "sandbox": ["base"],
    "device": ["digest"],
    "trace": ["digest"],
    "import": ["trace"],
    "analysis": ["trace"],
    "report": ["analysis", "plan"],
    "record": ["device", "trace", "vitals"],
    "api": ["import", "report", "record", "sandbox"],
    "cli": ["api"],
    "python": ["api"],
    "torch": [],
}
CONFINED = {"torch": ("torch/", "ATen/", "c10/"), "python": ("Python.h", "nanobind/")}
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)')


def reachable(layer: str) -> set[str]:
    return {layer}.union(*map(reachable, BELOW.get(layer, [])))


def is_allowed(layer: str, header: str, is_quoted: bool) -> bool:
    for owner, prefixes in CONFINED.items():
        if header.startswith(prefixes):
            return layer == owner
    folder = header.partition("/")[0]
    return ".." not in header and (not is_quoted or folder not in BELOW or folder in reachable(layer))


def violations(root: Path) -> Iterator[str]:
    for path in sorted([*root.glob("src/**/*"), *root.glob("include/**/*")]):
        if path.suffix not in (".c", ".cpp", ".cuh", ".h"):
            continue
        top, layer = path.relative_to(root).parts[:2]
        if top == "src" and layer not in BELOW:
            yield f"{path}: {layer} is not a known layer"
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if (match := INCLUDE.match(line)) and not is_allowed(layer, match[2], match[1] == '"'):
                yield f"{path}:{number}: {top}/{layer} may not include {match[2]}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1] if sys.argv[1:] else "."))) or None)
