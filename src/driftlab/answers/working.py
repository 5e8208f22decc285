"""Tells the calculations of a plain reply from what it states."""

import re
from decimal import Decimal

from driftlab.answers.figures import Figure, rounds_to

EQUATION = re.compile(r"[=≈] ?[-−(]?[$€£]?[-−(]?\.?\d")
ARITHMETIC = re.compile(
    r"\d\)? ?[+×÷*] ?\(?[$€£]?\d|\d [-x/] [$€£]?\d"
    r"|\b(?:plus|minus|divid(?:e|ed|ing)|multipl(?:y|ied|ying)|subtract(?:ing)?|adding)\b"
)
_OPERATOR = r"(?:[+×÷*/^]| [-−x] |\b(?:plus|minus|times|(?:divided|multiplied) by) )"
_OPERATOR_BEFORE = re.compile(rf"[^\n ] ?{_OPERATOR}[ (]*\Z")
_OPERATOR_AFTER = re.compile(rf"\)* ?[=≈]|(?: [a-z]+){{0,3}}\)* ?{_OPERATOR}[ (]*[$€£]?\d")
_CALCULATES = re.compile(rf"\d[^=≈\n]{{0,24}}{_OPERATOR}[ (]*-?[$€£]?\d|\n ?\Z")
_REACH = 80  # characters


def working_ends(text: str) -> int | None:
    """Where the figure after a reply's last equals sign stands. None if there is none."""
    if "=" not in text and "≈" not in text:
        return None
    return max((found.start() + 1 for found in EQUATION.finditer(text)), default=None)


def shows_calculation(text: str) -> bool:
    """Whether an equals sign gives the result of arithmetic. "n = 360" only names a figure."""
    return any(
        _CALCULATES.search(text, max(0, found.start() - _REACH), found.start())
        for found in EQUATION.finditer(text)
    )


def is_operand(figure: Figure, text: str) -> bool:
    return bool(
        _OPERATOR_AFTER.match(text, figure.end)
        or _OPERATOR_BEFORE.search(text, max(0, figure.start - 20), figure.start)
    )


def spellings(figure: Figure) -> set[Decimal]:
    """The numbers that stand for a figure in working: 12 for $12M, and 0.05 for 5%."""
    if figure.number is None:
        return set()
    size = abs(figure.number)
    return {size, size.scaleb(-2 if figure.kind == "%" else -figure.scale)}


def restates(figure: Figure, result: Figure) -> bool:
    """Whether `figure` gives `result` again, perhaps rounded or in another scale."""
    return figure.value == result.value or any(
        rounds_to(exact, short) or (short > 1 and short == round(exact))
        for exact in spellings(result)
        for short in spellings(figure)
        if exact.adjusted() < 30
    )
