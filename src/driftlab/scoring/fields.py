"""Compares a case's replies field by field, with each other and with `expected`."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from driftlab.answers.expected import mark_json, parse_expected
from driftlab.answers.field_layout import FOLDED, FieldLayout, ReplyFields
from driftlab.answers.field_values import MISSING, PROSE, FieldValue
from driftlab.answers.json_edits import counted_value
from driftlab.core.dotted_names import ROOT
from driftlab.core.records import Case, CaseResult, FieldJudgement, Run
from driftlab.scoring.level import Context

# Nearly all fields of a good run have one of these judgements, so they are shared.
_STEADY = {is_argument: FieldJudgement(is_argument=is_argument) for is_argument in (False, True)}


def field_layout(*runs: Run) -> FieldLayout:
    """Return the layout of these runs together. They must have been read alike."""
    results = [result for run in runs for result in run.cases_and_forms]
    gated = runs[-1].info.config.get("gate", {}).get("min_field_agreement")
    settings = runs[-1].info.reader.decisions
    return FieldLayout(
        (variant for result in results for variant, _ in result.ranked),
        filter(None, (_expected_value(result.case) for result in results)),
        settings,
        [*(gated if isinstance(gated, dict) else ()), *(settings.unordered or ())],
    )


def column_of(
    path: str, replies: Iterable[ReplyFields], layout: FieldLayout
) -> list[FieldValue | None]:
    """Return each reply's value at `path`. None is a reply that should be JSON, and is not."""
    is_argument = layout.is_argument(path)
    return [
        values.get(path, MISSING) if is_argument or document is not None else None
        for values, document in replies
    ]


def outline_of(value: FieldValue, context: Context) -> str:
    """Return what must differ for two values to be shown different."""
    return value.text if context.reader.answer_mode == "text" else value.outline


def judge_fields(
    result: CaseResult, layout: FieldLayout, context: Context
) -> dict[str, FieldJudgement]:
    """Return a judgement for each field that the case's replies or its `expected` have."""
    replies = [layout.read(variant) for variant, _ in result.ranked]
    expected = _expected_value(result.case) if layout.reads_replies else None
    expected = expected and counted_value(expected, context.reader.decisions)
    wanted = layout.read_value(expected) if expected else {}
    present = dict.fromkeys(path for reply in replies for path in reply.values)
    found = {}
    for path in (path for path in present | wanted if path not in layout.objects):
        column = column_of(path, replies, layout)
        judgement = _compare(column, layout.is_argument(path), context)
        if path in wanted:
            part = _only(expected, path, layout)
            marks = _marks(column, replies, wanted[path], part, context)
            judgement = replace(judgement, marks=marks, is_present=path in present)
        found[path] = judgement
    return found


def _compare(
    column: Sequence[FieldValue | None], is_argument: bool, context: Context
) -> FieldJudgement:
    if len(set(column)) < 2 and None not in column:
        return _STEADY[is_argument]
    classes = _classes(value and value.text for value in column)
    groups = _classes(value and outline_of(value, context) for value in column)
    unordered = _classes(value and value.in_any_order for value in column)
    return FieldJudgement(
        classes,
        groups=() if groups == classes else groups,
        unordered=() if unordered == classes else unordered,
        is_argument=is_argument,
    )


def _classes(keys: Iterable[Hashable]) -> tuple[int | None, ...]:
    """Number each key by the position at which it first occurs."""
    firsts: dict[Hashable, int] = {}
    return tuple(None if key is None else firsts.setdefault(key, at) for at, key in enumerate(keys))


def _marks(
    column: Sequence[FieldValue | None],
    replies: Sequence[ReplyFields],
    wanted: FieldValue,
    expected: Any,
    context: Context,
) -> tuple[bool | None, ...]:
    """Mark each distinct value once, by the rules that mark a whole reply."""
    marks: dict[FieldValue | None, bool | None] = {None: False, wanted: True}
    for value, reply in zip(column, replies, strict=True):
        if value not in marks:
            mark = mark_json(reply.document, expected, context.tolerance_pct, context.question)
            marks[value] = None if mark.correct and _has_moved(value, wanted) else mark.correct
    return tuple(marks[value] for value in column)


def _has_moved(value: FieldValue | None, wanted: FieldValue) -> bool:
    """Whether the expected values are there, but may be in the wrong items of an unordered list."""
    return value is not None and value.outline == wanted.outline and PROSE not in wanted.outline


def _expected_value(case: Case) -> Any:
    """Return `expected` if it has fields. A list of plain values is a list of alternatives."""
    expected = parse_expected(case.expected)
    items = expected if isinstance(expected, list) else [expected]
    return expected if all(isinstance(item, dict) for item in items) else None


def _only(expected: Any, path: str, layout: FieldLayout) -> Any:
    """Return `expected` with no field but the one at `path`."""
    is_folded = path not in layout.keys
    keys = layout.keys[path.removesuffix(FOLDED).removesuffix(".") or ROOT if is_folded else path]

    def cut(value: Any, depth: int) -> Any:
        if depth == len(keys) and not is_folded:
            return value
        if isinstance(value, list):
            return [cut(item, depth) for item in value]
        if not isinstance(value, dict):
            return value
        if depth == len(keys):
            return {k: v for k, v in value.items() if (*keys, k) not in layout.keys.values()}
        return {key: cut(item, depth + 1) for key, item in value.items() if key == keys[depth]}

    return cut(expected, 0)
