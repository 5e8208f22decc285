"""The value of one field, in the forms by which it is compared."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from driftlab.answers.json_text import is_sentence
from driftlab.core.json_numbers import LongDecimal


class FieldValue(NamedTuple):
    """Values with one `text` are the same, and values with different `outline`s differ.

    Any other pair is undecided, as two wordings of a sentence are.
    """

    text: str  # as JSON
    outline: str  # the text without its prose
    in_any_order: str  # the text, with the items of a list sorted


def _plain(text: str) -> FieldValue:
    return FieldValue(text, text, text)


PROSE = '"…"'  # stands for a sentence in an outline
MISSING = _plain("(missing)")
AN_OBJECT = _plain("{…}")  # whose members are fields of their own


def field_value(value: Any) -> FieldValue:
    if isinstance(value, list):
        items = list(map(field_value, value))
        return value_of_items(items)._replace(in_any_order=_listed(sorted(v.text for v in items)))
    if not isinstance(value, dict):
        return _scalar(value)
    members = [(_scalar(key).text, field_value(value[key])) for key in sorted(value)]
    text = "{" + ", ".join(f"{key}: {member.text}" for key, member in members) + "}"
    outline = "{" + ", ".join(f"{key}: {member.outline}" for key, member in members) + "}"
    return FieldValue(text, outline, text)


def value_of_items(items: Sequence[FieldValue], *, is_unordered: bool = False) -> FieldValue:
    """Join what one field holds in each item of a list, as for the path `items.amount`.

    The items of an unordered list have been sorted. If the field then has the same values in other
    places, either they moved between items or the items sorted otherwise, so that is undecided.
    """
    outlines = [item.outline for item in items]
    return FieldValue(
        _listed([item.text for item in items]),
        _listed(sorted(outlines) if is_unordered else outlines),
        _listed([item.in_any_order for item in items]),
    )


def type_of(text: str) -> str:
    """Name the JSON type of a value's `text`, or say that it is missing."""
    types = {"(": "missing", "n": "null", '"': "text", "[": "list", "{": "object"}
    return types.get(text[0], "boolean" if text[0] in "tf" else "number")


def _listed(texts: Sequence[str]) -> str:
    return f"[{', '.join(texts)}]"


@lru_cache(maxsize=4096, typed=True)
def _scalar(value: str | float | None) -> FieldValue:
    if isinstance(value, LongDecimal):
        return _plain(value.written)
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    text = json.dumps(value, ensure_ascii=False)
    return FieldValue(text, PROSE, text) if is_sentence(value) else _plain(text)
