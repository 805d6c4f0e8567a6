"""Fails if code outside the op tables knows an op by its name."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import torch

TABLES = (
    "src/ops/",
    "src/torch/op_info.cpp",
    "python/opscope/_dry_run.py",
)
# The planner reads no ops, and its formulas have functions such as max and log.
WITHOUT_OPS = ("src/plan/", "src/report/plan/", "src/api/plan/", "python/opscope/planner/")

PLAIN_WORDS = {"all", "any"}

TOKEN = re.compile(r"""//.*|(?<!\S)# .*|'(?:\\.|[^'\\\n])'|"((?:\\.|[^"\\\n])*)["]""")
NAMESPACE = re.compile(r"(aten|\w*c10d\w*|compiled)::")
COMPARISON = re.compile(r"==|!=|\b(starts_?with|ends_?with|contains|is_one_of|find|count)\(")
OP_NAME = re.compile(r"\bname\b|op_name")


def op_names() -> set[str]:
    qualified = torch._C._dispatch_get_all_op_names()
    return {name.partition("::")[2].partition(".")[0].rstrip("_") for name in qualified}


def is_distinctive(name: str) -> bool:
    """Words such as "mean" and "stack" are also keys of JSON, so those count only where a name is tested."""
    return name.startswith("_")


def names_in(statement: str, known: set[str]) -> Iterator[str]:
    code = TOKEN.sub("", statement)
    tests_name = bool(COMPARISON.search(code) and OP_NAME.search(code))
    for match in TOKEN.finditer(statement):
        text = match[1] or ""
        if NAMESPACE.match(text) or (text.rstrip("_") in known - PLAIN_WORDS and (tests_name or is_distinctive(text))):
            yield text
    yield from re.findall(r"torch\.ops\.aten\b", code)


def statements(path: Path) -> Iterator[tuple[int, str]]:
    statement = ""
    for number, line in enumerate(path.read_text().splitlines(), 1):
        statement += line + "\n"
        if path.suffix == ".py" or TOKEN.sub("", line).rstrip().endswith((";", "{", "}")):
            yield number, statement
            statement = ""


def violations(root: Path) -> Iterator[str]:
    known = op_names()
    for path in sorted([*root.glob("src/**/*.cpp"), *root.glob("src/**/*.h"), *root.glob("python/**/*.py")]):
        if str(path.relative_to(root)).startswith(TABLES + WITHOUT_OPS):
            continue
        for number, statement in statements(path):
            for name in names_in(statement, known):
                yield f"{path}:{number}: knows the op {name} by name; say what it means in src/ops/op_table.cpp"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1] if sys.argv[1:] else "."))) or None)
