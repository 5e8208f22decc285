"""Finds a reply's numeric score, and the band between the user's thresholds that it falls in."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

from driftlab.answers.decisions import find_field
from driftlab.answers.locales import locale_readings
from driftlab.core.phrases import scalar_text
from driftlab.core.reasoning import final_text
from driftlab.core.records import Output, ReaderSettings

_NUMBER = re.compile(r"[-+]?(?:\d+|\d{1,3}(?:,\d{3})+)?(?:\.\d+)?(?<=\d)(?:e[-+]?\d+)?", re.I)
_MORE_DIGITS = re.compile(r"(?<=\d)(?:[.,]|[eE][-+]?)?\d")
# Digits, or a minus sign or a point that does not end a word.
_START_OF_A_NUMBER = re.compile(r"(?:\d,?|(?<![^\W\d])[-−.])\Z")
_LARGEST = 1e50  # the intervals take fourth powers, which must not overflow


def find_score(output: Output, settings: ReaderSettings) -> float | None:
    """Apply `task.score_field` and then `task.score_pattern`. None if no number is there."""
    field, pattern = settings.decisions.score_field, settings.decisions.score_pattern
    found = find_field(output, field) if field else final_text(output.text)
    if pattern and found is not None:
        found = _last_match(pattern, scalar_text(found))
    return as_score(found, settings.locale)


def as_score(value: Any, locale: str | None) -> float | None:
    """Read a JSON number, or text that is one plain number under every reading."""
    if isinstance(value, str):
        text = value.strip().replace("−", "-").removesuffix(".")
        reading, *others = locale_readings(text, locale)
        is_number = not others and _NUMBER.fullmatch(reading)
        value = float(reading.replace(",", "")) if is_number else None
    is_a_number = isinstance(value, int | float) and not isinstance(value, bool)
    return float(value) if is_a_number and abs(value) <= _LARGEST else None


def band_of(score: float, thresholds: Sequence[float]) -> str:
    """Name the score's band. A score that equals a threshold is in the band above it."""
    cuts = sorted(thresholds)
    place = bisect_right(cuts, score)
    if place == len(cuts):
        return f"{cuts[-1]:.15g} or more"
    below = f"below {cuts[place]:.15g}"
    return f"{cuts[place - 1]:.15g} to {below}" if place else below


def _last_match(pattern: str, text: str) -> str | None:
    """Return what the last match captures, unless that is only a part of a number."""
    text = text if r"\*" in pattern else text.replace("*", "")  # a final score is often in bold
    for match in list(re.finditer(pattern, text))[-1:]:
        group = next((at for at, said in enumerate(match.groups(), 1) if said), 0)
        start, end = match.span(group)
        is_cut = _MORE_DIGITS.match(text, end) or _START_OF_A_NUMBER.search(text[:start][-2:])
        return None if is_cut or (match.groups() and not group) else match[group]
    return None
