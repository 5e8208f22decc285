"""Tells a field that only wanders, such as a score, from one on which two jobs disagree."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from driftlab.answers.field_values import field_value
from driftlab.core.dotted_names import flatten
from driftlab.core.records import CaseResult

JsonAnswers = tuple[tuple[str, int], ...]  # each with its count

STEADY = 0.8  # the share of a case's replies that give its usual answer
_ANSWERS_KEPT = 20


def json_answers(result: CaseResult) -> JsonAnswers:
    """Return a case's commonest answers, if they are all JSON objects and no reply has a write."""
    ranked = result.ranked[:_ANSWERS_KEPT]
    values = [(v.answer.value or "", n) for v, n in ranked if v.answer.kind == "json"]
    are_objects = len(values) == len(ranked) and all(text.startswith("{") for text, _ in values)
    return tuple(values) if are_objects and not any(v.writes for v, _ in ranked) else ()


def only_wander(ours: JsonAnswers, theirs: JsonAnswers) -> bool:
    """Whether the values of every field overlap, and none is steady at two different values."""
    if not (ours and theirs):
        return False
    sides = _values_by_path(ours), _values_by_path(theirs)
    return sides[0].keys() == sides[1].keys() and all(
        _overlap(values, sides[1][path]) for path, values in sides[0].items()
    )


def _values_by_path(answers: JsonAnswers) -> dict[str, Counter[Any]]:
    found: dict[str, Counter[Any]] = defaultdict(Counter)
    for text, count in answers:
        for path, value in flatten(json.loads(text)):
            is_number = type(value) in (int, float)
            found[path][value if is_number else field_value(value).outline] += count
    return found


def _overlap(ours: Counter[Any], theirs: Counter[Any]) -> bool:
    usual = [
        value
        for side in (ours, theirs)
        for value, count in side.most_common(1)
        if count >= STEADY * side.total()
    ]
    if len(usual) == 2:
        return bool(usual[0] == usual[1])
    if _are_numbers(ours) and _are_numbers(theirs):
        return bool(min(ours) <= max(theirs) and min(theirs) <= max(ours))
    return not ours.keys().isdisjoint(theirs)


def _are_numbers(values: Mapping[Any, int]) -> bool:
    return not any(isinstance(value, str) for value in values)
