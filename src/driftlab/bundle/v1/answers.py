"""Recorded answers, and whether two are the same."""

import sys
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from driftlab.bundle.v1.measures import measure_columns
from driftlab.bundle.v1.results import SqlResult, same_result

# The stances that answer one question, and so can oppose each other.
_AXES = (
    *("approve deny escalate", "up down flat", "profit loss", "above below", "buy sell hold"),
    *("yes no", "pass fail", "eligible ineligible", "flag clear", "valid invalid", "safe unsafe"),
    *("material immaterial", "likely unlikely", "positive negative neutral", "high medium low"),
    *("before after", "include exclude", "credit debit"),
    "annually hourly daily weekly monthly quarterly apiece",
    "january february march april june july august september october november december",
)
_AXIS = {stance: axis for axis in _AXES for stance in axis.split()}


class Answer(NamedTuple):
    value: str | None
    result: SqlResult | None
    query: str
    figures: tuple[str, ...]
    citations: tuple[str, ...]
    stances: tuple[str, ...]
    decision: str | None
    # No comparison looks at the rest.
    decides: bool
    schema_valid: bool | None
    citation_accuracy: float | None
    correct: bool | None

    @property
    def identity(self) -> Hashable:
        return self[:7]


def read_answer(stored: dict[str, Any]) -> Answer:
    values = stored | {"query": ""}
    for name in ("figures", "citations", "stances"):
        values[name] = tuple(map(sys.intern, stored[name]))
    if result := stored["result"]:
        rows = tuple(map(tuple, result["rows"]))
        values["result"] = SqlResult(tuple(result["columns"]), rows, result["ordered"])
        values["query"] = stored["details"].get("query", "")
    return Answer._make(values[name] for name in Answer._fields)


def same_answer(a: Answer, b: Answer) -> bool:
    if a.value is None or b.value is None:
        return False
    if a.result is not None and b.result is not None:
        return same_result(a.result, b.result)
    return a.result is b.result and a.value == b.value and not _opposed(a.stances, b.stances)


def same_decision(a: Answer, b: Answer, tolerance_pct: float) -> bool:
    if a.result is None or b.result is None:
        return a.decision is not None and a.decision == b.decision
    if same_result(a.result, b.result):
        return True
    if not tolerance_pct or answer_bucket(a) != answer_bucket(b):
        return False
    measures = measure_columns(a.result, a.query), measure_columns(b.result, b.query)
    return same_result(a.result, b.result, tolerance_pct, measures)


def same_facts(a: Answer, b: Answer) -> bool:
    if a.value is None or b.value is None or a.result is not None or b.result is not None:
        return same_answer(a, b)
    return a.figures == b.figures and a.citations == b.citations


def answer_bucket(answer: Answer) -> Hashable:
    """A key that answers which are the same always share."""
    if (result := answer.result) is None:
        return answer.value
    texts = frozenset(cell for row in result.rows for cell in row if isinstance(cell, str))
    return len(result.columns), len(result.rows), texts


def facts_bucket(answer: Answer) -> Hashable:
    return answer_bucket(answer) if answer.result else (answer.figures, answer.citations)


def most_common(counted: Sequence[tuple[Answer, int]]) -> Answer:
    """The first answer of the largest group. One joins a group only if it matches every member."""
    buckets: dict[Hashable, list[tuple[int, dict[Hashable, Answer]]]] = defaultdict(list)
    sizes: Counter[int] = Counter()
    for index, (answer, count) in enumerate(counted):
        if answer.value is None:
            continue
        bucket = buckets[answer_bucket(answer)]
        fitting = (g for g in bucket if all(same_answer(answer, m) for m in g[1].values()))
        if (group := next(fitting, None)) is None:
            bucket.append(group := (index, {}))
        group[1][answer.identity] = answer
        sizes[group[0]] += count
    return counted[max(sizes, key=sizes.__getitem__, default=0)][0]


def _opposed(a: Sequence[str], b: Sequence[str]) -> bool:
    if a == b:
        return False
    ours, theirs = _by_axis(a), _by_axis(b)
    return (
        a.count("not") != b.count("not")
        or any(ours[axis] != theirs[axis] for axis in ours.keys() & theirs.keys())
        or ("deny" in a) != ("deny" in b)
    )


def _by_axis(stances: Sequence[str]) -> dict[str, list[str]]:
    axes: dict[str, list[str]] = {}
    for stance in stances:
        if stance in _AXIS or stance.startswith("grade "):
            taken = axes.setdefault(_AXIS.get(stance, "grade"), [])
            if taken[-1:] != [stance]:
                taken.append(stance)
    return axes
