"""Holds what the product prints against the samples that the manual shows."""

import re
from decimal import Decimal

from support import REPOSITORY

FRACTION = re.compile(r"\d+\.\d+")


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (REPOSITORY / page).read_text(), re.M | re.S)


def assert_begins_as_shown(output, shown):
    """The last digit of a fraction may differ by one, as it does from one processor to another."""
    start = "".join(output.splitlines(keepends=True)[: shown.count("\n")])
    assert FRACTION.sub("#", start) == FRACTION.sub("#", shown)
    for ours, theirs in zip(*(map(Decimal, FRACTION.findall(text)) for text in (start, shown)), strict=True):
        assert abs(ours - theirs) <= Decimal(1).scaleb(min(ours.as_tuple().exponent, theirs.as_tuple().exponent))
