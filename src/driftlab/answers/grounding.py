"""Finds the figures of an answer that its sources do not give."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from driftlab.answers import units
from driftlab.answers.citations import find_citations, without_citations
from driftlab.answers.figures import Figure, find_figures
from driftlab.answers.rounding import rounds_to
from driftlab.answers.typography import strip_markup
from driftlab.core.reasoning import final_text

_STATED_SCALE = re.compile(r"\b(?:in|of) (?:\W |\w+ )?(thousands|millions|billions)\b", re.I)
_TABLE_SCALES = (3, 6, 9)


def unsupported_figures(text: str, passages: Iterable[str], sources: Iterable[str]) -> list[str]:
    """The figures of a reply, as written, that appear in none of the passages."""
    said = final_text(text)
    said = strip_markup(without_citations(said, find_citations(said, sources)))
    read = [_read(passage) for passage in passages]
    missing: dict[str, str] = {}
    for figure in find_figures(said, ()):
        if not any(
            _supports(given, scales, figure) for figures, scales in read for given in figures
        ):
            missing.setdefault(figure.value, said[figure.start : figure.end])
    return list(missing.values())


@lru_cache(maxsize=1024)
def _read(passage: str) -> tuple[list[Figure], list[int]]:
    scales = [units.SCALES[word.lower()] for word in _STATED_SCALE.findall(passage)]
    return find_figures(strip_markup(passage), ()), scales


def _supports(given: Figure, scales: Sequence[int], claim: Figure) -> bool:
    if given.value == claim.value or (given.kind == "date" and claim.value in _parts(given.value)):
        return True
    if given.number is None or claim.number is None or claim.kind == "year":
        return False
    # Tables print a unit on their first row only, and their scale in a heading.
    if given.kind not in (claim.kind, "number", "year") and claim.kind != "number":
        return False
    if claim.number < 0 <= given.number:  # the other way round, words may give the sign
        return False
    size, claimed = abs(given.number), claim.number.copy_abs()
    if given.scale or not claim.scale or given.kind == "%":
        return size == claimed or (bool(claim.scale) and rounds_to(size, claimed))
    if scales:
        return any(rounds_to(size.scaleb(scale), claimed) for scale in (0, *scales))
    # The heading may lie outside the passage: then the digits must be the same, or be enough.
    return size.scaleb(claim.scale) == claimed or (
        given.kind != "year"
        and size >= 1000
        and any(rounds_to(size.scaleb(scale), claimed) for scale in (0, *_TABLE_SCALES))
    )


def _parts(date: str) -> tuple[str, ...]:
    """A date's year, its month, and its day of the year."""
    return date[:4], date[:7], f"-{date[4:]}"
