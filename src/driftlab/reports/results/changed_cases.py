"""Describes what changed between two runs, in the user's terms and worst first."""

from collections.abc import Sequence

import numpy as np

from driftlab.core.phrases import clipped, count_of, percent
from driftlab.core.records import CaseResult, Variant
from driftlab.reports.wording.excerpts import (
    changed_facts,
    differing_fields,
    excerpts,
    field_values_shown,
)
from driftlab.reports.wording.field_diff import OTHER_ORDER, FieldDifference
from driftlab.reports.wording.fields import describe_score_change, describe_spread_change
from driftlab.reports.wording.run_names import shortened
from driftlab.scoring.kinds import KIND_NAMES, classify_difference
from driftlab.scoring.level import Context, Level
from driftlab.scoring.levels import ANSWER, DECISION, MEANING, OUTPUT, noun_of
from driftlab.stats.change.detection import CaseFinding, Detection
from driftlab.stats.change.pool import PooledCase
from driftlab.stats.counting.summary_types import CaseChange, FieldChange, ScoreChange, TextCount
from driftlab.stats.permutation import ALPHA, SIGNIFICANCE

_VARIANTS_SHOWN = 3
_CASES_NAMED = 10
_LONGEST_LABEL = 60
_LONGEST_PROMPT = 500
_EMPTY = "an empty reply"
_TWOFOLD = 0.3  # in orders of magnitude
_RATE_NOUNS = {
    "accuracy": "accuracy",
    "schema_valid_rate": "replies that fit the schema",
    "citation_accuracy": "citation accuracy",
    "empty_rate": "empty replies",
    "truncated_rate": "replies cut short",
    "invalid_rate": "replies with no usable answer",
    "error_rate": "failed trials",
}


def rate_noun(metric: str) -> str:
    return _RATE_NOUNS.get(metric, f"replies that pass the check {metric.removesuffix('_rate')}")


def describe_cases(found: Detection) -> list[CaseChange]:
    """Each case whose replies differ between the runs."""
    described = []
    for case in found.cases:
        if levels := [level for level in case.pool.levels if case.pool.differs(level)]:
            change = _describe(case, _worst_level(case, levels, found))
            described.append((_rank(case, change), change))
    return [change for _, change in sorted(described, key=lambda pair: pair[0])]


def describe_changes(
    found: Detection,
    cases: Sequence[CaseChange],
    fields: Sequence[FieldChange],
    score: ScoreChange | None,
) -> list[str]:
    """The findings that made the test significant."""
    rates = [
        f"{rate_noun(name)} {percent(test['baseline'])} to {percent(test['candidate'])}"
        for name, test in found.rates.items()
        if test["significant"]
    ]
    parts = [f"{f['path']}: {f['change']}" for f in fields if f["significant"] and f["counted"]]
    if score and score["sd_p_value"] <= SIGNIFICANCE and score["counted"]:
        parts.insert(0, f"the score's spread within a case {describe_spread_change(score)}")
    if score and score["significant"] and score["counted"]:
        parts.insert(0, f"mean score {describe_score_change(score)}")
    levels = [
        name for name, test in found.levels.items() if test["counted"] and test["significant"]
    ]
    # A broad change has no case that stands out alone, so its worst ones stand for it.
    shown = [
        case for case in cases if case["significant"] and found.levels[case["level"]]["counted"]
    ]
    if levels and not any(case["level"] == levels[0] for case in shown):
        shown = [case for case in cases if case["level"] in levels] or shown
    # Beside a changed answer, a change of wording is only noise to the reader.
    shown = [case for case in shown if case["level"] != OUTPUT.name] or shown
    named = [f"case {case['id']}: {case['change']}" for case in shown[:_CASES_NAMED]]
    more = [f"{count_of(len(shown) - len(named), 'more case')}"] if len(shown) > len(named) else []
    decisions = any(case["level"] == DECISION.name for case in shown)
    # A field says more than the cases in which it shows, but less than a changed decision.
    details = [*named, *parts[:_CASES_NAMED]] if decisions else [*parts[:_CASES_NAMED], *named]
    return [*rates, *details, *more] or [f"the {noun_of(name)}" for name in levels[:1]]


def _worst_level(case: CaseFinding, levels: Sequence[Level], found: Detection) -> Level:
    """The first at which the difference is more than noise, here or over all the cases."""
    beyond_noise = (
        level
        for level in levels
        if case.p_values[level.name] <= ALPHA
        or case.reversals[level.name]
        or found.levels[level.name]["significant"]
    )
    return next(beyond_noise, levels[0])


def _describe(case: CaseFinding, level: Level) -> CaseChange:
    pool, same = case.pool, case.pool.same(level)
    gain = same @ (pool.new / pool.new.sum() - pool.old / pool.old.sum())
    after = max(np.flatnonzero(pool.new).tolist(), key=lambda i: (gain[i], pool.new[i]))
    before = max(
        np.flatnonzero(pool.old).tolist(), key=lambda i: (-same[after, i], -gain[i], pool.old[i])
    )
    old, new = pool.items[before].variant, pool.items[after].variant
    change = change_in_words(level, old, new, pool.context)
    count = int(same[after] @ pool.new)
    if count < pool.new.sum() and change not in KIND_NAMES.values():
        had = int(same[after] @ pool.old)
        change += f" in {count} of {int(pool.new.sum())} replies"
        change += f" ({had} of {int(pool.old.sum())} before)" if had else ""
    texts = [variant.output.shown if variant else "" for variant in (old, new)]
    return CaseChange(
        id=pool.id,
        candidate_id=pool.after.case.id,
        prompt=clipped(pool.after.case.prompt, _LONGEST_PROMPT),
        level=level.name,
        change=change,
        reason=_reason(level, old, new, pool.context) if old and new else "",
        example=[
            TextCount(text=texts[0], count=int(pool.old[before])),
            TextCount(text=texts[1], count=int(pool.new[after])),
        ],
        excerpts=excerpts(old, new) if old and new else [clipped(text, 200) for text in texts],
        effects={level.name: case.effects.get(level.name, 0.0) for level in pool.levels},
        text_effect=case.effects.get(OUTPUT.name, 0.0),
        answer_effect=case.effects.get(ANSWER.name, 0.0),
        p_value=case.p_value,
        q_value=case.q_value,
        significant=case.q_value <= ALPHA,
        flipped=1 in case.reversals.values(),
        baseline=_commonest(pool.before),
        candidate=_commonest(pool.after),
    )


def change_in_words(
    level: Level, old: Variant | None, new: Variant | None, context: Context
) -> str:
    """Describe a change, as in "approve to decline". None stands for an empty reply."""
    # Where no level can name the difference, the texts themselves show it.
    kind = classify_difference(old, new, context).kind if old and new and level is OUTPUT else None
    if kind and kind != "undecided":
        return KIND_NAMES[kind]
    labels = [level.label(variant) if variant else _EMPTY for variant in (old, new)]
    if old and new and (level is not DECISION or labels[0] == labels[1]):
        texts = old.output.shown, new.output.shown
        alike = labels[0] == labels[1]  # they differ in what a label leaves out
        if fields := differing_fields(old, new):
            return _field_change_in_words(fields)
        if all(spans := changed_facts(*texts)) and len(spans[0]) == len(spans[1]) == 1:
            labels = [text[slice(*found[0])] for text, found in zip(texts, spans, strict=True)]
        elif alike and classify_difference(old, new, context).kind in ("format", "wording"):
            return "other wording"
        elif (
            alike
            or (level is OUTPUT and " " in "".join(labels))
            or max(map(len, labels)) > _LONGEST_LABEL
        ):
            return " to ".join(f'"{text}"' for text in shortened(excerpts(old, new), 160))
    return " to ".join(shortened(labels, 2 * _LONGEST_LABEL))


def _field_change_in_words(fields: Sequence[FieldDifference]) -> str:
    first, *others = fields
    moved = OTHER_ORDER if first.is_reordering else " to ".join(field_values_shown(first))
    more = f" (and {count_of(len(others), 'more field')})" if others else ""
    return f"{clipped(first.path, _LONGEST_LABEL)}: {moved}{more}"


def _reason(level: Level, old: Variant, new: Variant, context: Context) -> str:
    if level.source or level is MEANING:
        return level.verdict(old, new, context).reason
    return classify_difference(old, new, context).reason


def _rank(case: CaseFinding, change: CaseChange) -> tuple[float, ...]:
    pool, levels = case.pool, case.pool.context.levels
    level = pool.context.level(change["level"])
    stands_out = case.p_values[level.name] <= ALPHA or pool.is_single
    substance = level.coarsest_change_level != OUTPUT.name
    return (
        not (substance and change["significant"]),
        not (level is DECISION and change["flipped"]),
        -_magnitude_shift(pool) if stands_out and pool.varies(ANSWER) else 0.0,
        not (substance and stands_out),
        not change["significant"],
        levels.index(level),
        *(-case.effects.get(each.name, 0.0) for each in levels),
        case.p_value,
    )


def _magnitude_shift(pool: PooledCase) -> float:
    """The orders of magnitude by which its figures moved, beyond their own scatter."""
    sides = [np.repeat(pool.sizes, counts.astype(int)) for counts in (pool.old, pool.new)]
    sides = [side[~np.isnan(side)] for side in sides]
    if not all(map(len, sides)):
        return 0.0
    middles = [np.median(side) for side in sides]
    scatter = sum(np.abs(side - middle).mean() for side, middle in zip(sides, middles, strict=True))
    shift = float(abs(middles[0] - middles[1]) - scatter)
    return shift if shift >= _TWOFOLD else 0.0


def _commonest(result: CaseResult) -> list[TextCount]:
    return [TextCount(text=v.output.shown, count=n) for v, n in result.ranked[:_VARIANTS_SHOWN]]
