"""Checks a reply against a case's `expected`."""

import re
from typing import Any

from driftlab.answers import units
from driftlab.answers.figures import Figure, find_figures
from driftlab.answers.json_text import leaves, parse_json, recover_json, scalar_text
from driftlab.answers.measures import names_a_key
from driftlab.answers.stances import NEGATIONS, find_stances, opposed, words_a_minus
from driftlab.answers.text import normalize, words
from driftlab.answers.tolerance import close
from driftlab.reasoning import final_text

_NEGATION_REACH = 3  # words


def meets_expected(text: str, expected: Any, tolerance_pct: float) -> bool:
    """Whether a reply gives the expected phrase, figures or JSON fields."""
    expected = structured(expected)
    if isinstance(expected, dict | list):
        if parsed := recover_json(text):
            return json_meets(parsed.value, expected, tolerance_pct)
        return isinstance(expected, list) and any(
            meets_expected(text, choice, tolerance_pct) for choice in expected
        )
    return _prose_meets(final_text(text), scalar_text(expected), tolerance_pct)


def structured(expected: Any) -> Any:
    """`expected`, parsed if it is a JSON object or array held as text, as in a CSV cell."""
    parsed = parse_json(expected) if isinstance(expected, str) else None
    return parsed.value if parsed and isinstance(parsed.value, dict | list) else expected


def json_meets(value: Any, expected: Any, tolerance_pct: float, name: str = "") -> bool:
    """Objects need the expected fields, lists the expected items, and scalars the value."""
    if isinstance(expected, dict):
        return isinstance(value, dict) and all(
            key in value and json_meets(value[key], item, tolerance_pct, key)
            for key, item in expected.items()
        )
    if isinstance(expected, list):
        if not isinstance(value, list):
            return any(json_meets(value, choice, tolerance_pct, name) for choice in expected)
        return len(value) == len(expected) and all(
            json_meets(ours, theirs, tolerance_pct, name)
            for ours, theirs in zip(value, expected, strict=True)
        )
    wanted = scalar_text(expected).strip()
    if isinstance(value, dict | list):
        said = "; ".join(scalar_text(leaf) for _, leaf in leaves(value))
        return not name and _prose_meets(said, wanted, tolerance_pct)
    if _folded(scalar_text(value)) == _folded(wanted):
        return True
    figures = find_figures(wanted)
    only_a_figure = len(figures) == 1 and figures[0].end - figures[0].start == len(wanted)
    return only_a_figure and _prose_meets(
        scalar_text(value), wanted, 0 if names_a_key(name) else tolerance_pct
    )


def _prose_meets(said: str, expected: str, tolerance_pct: float) -> bool:
    ours, theirs = find_stances(said), find_stances(expected)
    if wanted := _figures(expected):
        given = _figures(said)
        if words_a_minus(ours):
            given += [f._replace(number=-f.number) for f in given if f.number and f.number > 0]
        # Of a long reply's directions, one that agrees is enough.
        agrees = set(theirs) <= set(ours) or not opposed(ours, theirs, strict=False)
        return agrees and all(
            any(_figure_meets(figure, target, tolerance_pct) for figure in given)
            for target in wanted
        )
    if opposed(ours[:1], theirs[:1], strict=False):
        return False
    return _says(_folded(said), _folded(expected))


def _figures(text: str) -> list[Figure]:
    """Here a year must match exactly, so "2,010" is told from 2010."""
    return [
        figure._replace(kind="number")
        if figure.kind == "year" and "," in text[figure.start : figure.end]
        else figure
        for figure in find_figures(text)
    ]


def _figure_meets(figure: Figure, target: Figure, tolerance_pct: float) -> bool:
    if figure.number is None or target.number is None or "year" in (figure.kind, target.kind):
        same_number = figure.number is not None and figure.number == target.number
        return same_number or figure.value == target.value or _in_year(figure, target)
    bare = figure.kind == "number" and target.kind in units.CURRENCIES
    if target.kind not in ("number", figure.kind) and not bare:
        return False
    return close(float(figure.number), float(target.number), tolerance_pct)


def _in_year(figure: Figure, target: Figure) -> bool:
    return figure.kind == "date" and figure.value.startswith(f"{target.value}-")


def _says(said: str, phrase: str) -> bool:
    if len(phrase) == 1:  # a choice such as "A", which is also a word
        choice = re.escape(phrase)
        return bool(re.search(rf"^\W*{choice}(?![\w ])|(?:\bis|:) \W*{choice}(?![\w ])", said))
    for match in re.finditer(f"(?<![a-z0-9]){re.escape(phrase)}(?![a-z0-9])", said):
        before = words(said[max(0, match.start() - 40) : match.start()])[-_NEGATION_REACH:]
        if NEGATIONS.isdisjoint(" ".join(before).rpartition(".")[2].split()):
            return True
    return False


def _folded(text: str) -> str:
    return normalize(text).replace("’", "'").casefold().rstrip(".")
