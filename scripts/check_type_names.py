"""Fails if two files define a type of one name. The linker would silently mix up their inline code."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

NAMESPACE = re.compile(r"namespace ?([\w:]*) \{$")
DEFINITION = re.compile(r"(?:struct|class|union|enum(?: class)?) (\w+)(?: final)?(?: : [^{]*)? \{")


def types_in(path: Path) -> Iterator[tuple[int, str]]:
    """Those that other files can see, with their namespaces."""
    namespaces: list[str] = []
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if opened := NAMESPACE.match(line):
            namespaces.append(opened[1])
        elif line.startswith("}  // namespace"):
            namespaces.pop()
        elif (defined := DEFINITION.match(line)) and "" not in namespaces:
            yield number, "::".join([*namespaces, defined[1]])


def violations(root: Path) -> Iterator[str]:
    homes: dict[str, Path] = {}
    for path in sorted([*root.glob("include/**/*.h"), *root.glob("src/**/*.h"), *root.glob("src/**/*.cpp")]):
        for number, name in types_in(path):
            if homes.setdefault(name, path) != path:
                yield f"{path}:{number}: {name} is also defined in {homes[name]}; rename one of them"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1] if sys.argv[1:] else "."))) or None)
