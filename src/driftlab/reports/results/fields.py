"""Adds to each field's numbers the values that it moved between, within a run or between two."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from driftlab.answers.field_values import FieldValue, type_of
from driftlab.core.phrases import count_of
from driftlab.core.records import CaseResult, Run
from driftlab.reports.wording.fields import DIFFERENCE_NAMES, describe_field_change
from driftlab.reports.wording.run_names import shortened
from driftlab.scoring.fields import column_of, field_layout
from driftlab.stats.change.detection import Detection
from driftlab.stats.counting.case_score import CaseScore
from driftlab.stats.counting.fields import count_fields
from driftlab.stats.counting.summary_types import (
    AccuracyChange,
    BaselineAndCandidate,
    FieldChange,
    FieldExample,
    FieldSummary,
    TextCount,
)
from driftlab.stats.field_changes import field_agreements
from driftlab.stats.matching import Pair
from driftlab.stats.permutation import SIGNIFICANCE

_EXAMPLES, _VALUES_LISTED, _LONGEST_VALUE = 3, 5, 200
_NOT_JSON, _EMPTY = "(not JSON)", "(empty reply)"

_ValueCounts = Counter[FieldValue | None]  # None is a reply that is not JSON


def field_summaries(run: Run, scores: Sequence[CaseScore]) -> list[FieldSummary]:
    """Return the table of fields, worst first."""
    rows = [FieldSummary(**row, differences=[], examples=[]) for row in count_fields(scores)]
    if not any(row["varying_cases"] for row in rows):
        return rows
    by_path, values_of = {row["path"]: row for row in rows}, _value_counter(run)
    kinds: dict[str, set[str]] = {path: set() for path in by_path}
    for result, score in zip(run.cases, scores, strict=True):
        for path, shares in score.fields.items():
            if shares.agreement not in (None, 1):
                values, row = values_of(result, path), by_path[path]
                kinds[path].update(_kinds(values, bool(result.empty), bool(shares.undecided)))
                if score.id in row["varying_cases"][:_EXAMPLES]:
                    row["examples"].append(_example(result, values))
    for row in rows:
        row["differences"] = [kind for kind in DIFFERENCE_NAMES if kind in kinds[row["path"]]]
        row["examples"].sort(key=lambda example: row["varying_cases"].index(example["case_id"]))
    return rows


def field_changes(
    runs: tuple[Run, Run],
    pairs: Sequence[Pair],
    found: Detection,
    accuracy: dict[str, AccuracyChange],
) -> list[FieldChange]:
    """Return the fields that vary in any case of either run, the clearest change first."""
    if not found.fields:
        return []
    before, after = (field_agreements([pair[side] for pair in pairs]) for side in (0, 1))
    significant = [path for path, p_value in found.fields.items() if p_value <= SIGNIFICANCE]
    examples = _replaced_values(significant, pairs, _value_counter(*runs)) if significant else {}

    def rank(path: str) -> tuple[float, float, str]:
        return found.fields[path], after.get(path, 0) - before.get(path, 0), path

    return [
        FieldChange(
            path=path,
            agreement=BaselineAndCandidate(baseline=before.get(path), candidate=after.get(path)),
            p_value=found.fields[path],
            significant=path in significant,
            counted=found.counts_fields,
            change=describe_field_change(
                before.get(path), after.get(path), accuracy.get(path), examples.get(path)
            ),
        )
        for path in sorted(found.fields, key=rank)
    ]


def _value_counter(*runs: Run) -> Callable[[CaseResult, str], _ValueCounts]:
    """Return a function that counts a case's values in a field. It is quick case by case."""
    layout = field_layout(*runs)
    read = lru_cache(maxsize=2)(lambda key: [layout.read(v) for v, _ in results[key].ranked])
    results = {id(result): result for run in runs for result in run.cases_and_forms}

    def values_of(result: CaseResult, path: str) -> _ValueCounts:
        counts = _ValueCounts()
        column = column_of(path, read(id(result)), layout)
        for value, (_, count) in zip(column, result.ranked, strict=True):
            counts[value] += count
        return counts

    return values_of


def _kinds(values: _ValueCounts, has_empty: bool, has_undecided: bool) -> Iterator[str]:
    """Yield the ways in which one case's values differ, as keys of `DIFFERENCE_NAMES`."""
    if None in values or has_empty:
        yield "not_json"
    read = [value for value in values if value]
    types = Counter(type_of(value.text) for value in read)
    if len(types) > 1:
        yield from types.keys() & {"missing", "null"}
        yield from ["type"] * (len(types.keys() - {"missing", "null"}) > 1)
    in_any_order = {value.in_any_order: value for value in read}
    yield from ["order"] * (len(in_any_order) < len(read))
    outlines = {(type_of(value.text), value.outline) for value in in_any_order.values()}
    is_undecided = has_undecided and len(outlines) < len(in_any_order)
    yield from ["undecided"] * is_undecided
    yield from ["value"] * (len(outlines if is_undecided else in_any_order) > len(types))


def _example(result: CaseResult, values: _ValueCounts) -> FieldExample:
    counted = [(value.text if value else _NOT_JSON, n) for value, n in values.most_common()]
    counted += [(_EMPTY, result.empty)] * bool(result.empty)
    counted, rest = counted[:_VALUES_LISTED], counted[_VALUES_LISTED:]
    counted += [(f"({count_of(len(rest), 'other value')})", sum(n for _, n in rest))] * bool(rest)
    texts = shortened([text for text, _ in counted], _LONGEST_VALUE)
    listed = [TextCount(text=text, count=n) for text, (_, n) in zip(texts, counted, strict=True)]
    return FieldExample(case_id=result.case.id, values=listed)


def _replaced_values(
    paths: Sequence[str],
    pairs: Sequence[Pair],
    values_of: Callable[[CaseResult, str], _ValueCounts],
) -> dict[str, tuple[str, ...]]:
    """For each field, find a case whose usual value gave way to another."""
    found: dict[str, tuple[str, ...]] = {}
    for pair in pairs:
        for path in (path for path in paths if path not in found):
            sides = [values_of(side, path) for side in pair]
            usual = [v for side in sides for v, n in side.items() if v and 2 * n > side.total()]
            if len(usual) == 2 and usual[0].outline != usual[1].outline:
                found[path] = (pair[0].case.id, *(value.text for value in usual))
    return found
