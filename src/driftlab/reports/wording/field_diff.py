"""The difference between two JSON replies, field by field."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import zip_longest
from typing import Any, NamedTuple

from driftlab.answers.field_layout import reply_json
from driftlab.answers.field_values import MISSING, FieldValue, field_value
from driftlab.core.dotted_names import ROOT, child_path

OTHER_ORDER = "the same items in another order"
_ABSENT = object()


class FieldDifference(NamedTuple):
    path: str  # with positions, such as items.2.amount
    values: tuple[str, str]  # as JSON
    is_reordering: bool = False
    is_rewording: bool = False


@lru_cache(maxsize=64)
def field_diff(first: str, second: str) -> list[FieldDifference]:
    """Return the fields in which two replies differ, with rewordings and reorderings last.

    It is empty unless each reply is nothing but a JSON object or list.
    """
    ours, theirs = reply_json(first), reply_json(second)
    if not (ours and theirs and ours.strict and theirs.strict):
        return []
    found = _differences(ours.value, theirs.value, ROOT)
    return sorted(found, key=lambda each: (each.is_reordering, each.is_rewording))


def _differences(a: Any, b: Any, path: str) -> Iterator[FieldDifference]:
    if a == b and type(a) is type(b) and not isinstance(a, dict | list):
        return
    if isinstance(a, dict) and isinstance(b, dict):
        for key in a | b:
            yield from _differences(a.get(key, _ABSENT), b.get(key, _ABSENT), child_path(path, key))
        return
    ours, theirs = _value(a), _value(b)
    if ours.text == theirs.text:
        return
    if ours.in_any_order == theirs.in_any_order:
        yield FieldDifference(path, (ours.text, theirs.text), is_reordering=True)
    elif isinstance(a, list) and isinstance(b, list):
        # Items that both lists have are left out, so that a shuffle does not hide a changed item.
        for here, there in zip_longest(_unshared(a, b), _unshared(b, a)):
            place = child_path(path, str((here or there)[0]))
            old, new = (item[1] if item else _ABSENT for item in (here, there))
            yield from _differences(old, new, place)
    else:
        yield FieldDifference(path, (ours.text, theirs.text), False, ours.outline == theirs.outline)


def _value(value: Any) -> FieldValue:
    return MISSING if value is _ABSENT else field_value(value)


def _unshared(items: list[Any], others: list[Any]) -> Iterator[tuple[int, Any]]:
    spare = Counter(field_value(item).text for item in others)
    for place, item in enumerate(items):
        spare[text := field_value(item).text] -= 1
        if spare[text] < 0:
            yield place, item
