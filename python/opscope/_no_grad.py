"""Finds in the source text the block that turns gradients off around a line, which no frame shows."""

import re
from collections.abc import Sequence

TURNS_OFF = re.compile(r"(?:with\s|@)[^#]*\b(?:no_grad|inference_mode|set_grad_enabled\(False)\b")


def indentation(text: str) -> int:
    return len(text) - len(text.lstrip())


def no_grad_line(lines: Sequence[str], line: int) -> int:
    """Return the number of the `with` or decorator around `line` within its function, or 0."""
    if not 0 < line <= len(lines):
        return 0
    depth = indentation(lines[line - 1])
    in_decorators = False
    for number in range(line - 1, 0, -1):
        text = lines[number - 1].lstrip()
        if in_decorators:
            if not text.startswith("@"):
                break
        elif depth == 0:
            break
        elif not text or text.startswith(("#", ")")) or indentation(lines[number - 1]) >= depth:
            continue
        if TURNS_OFF.match(text):
            return number
        depth = indentation(lines[number - 1])
        in_decorators |= text.startswith(("def ", "async def "))
    return 0
