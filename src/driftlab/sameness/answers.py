"""Whether two answers are the same. An answer that holds nothing is the same as no other."""

import re
from collections.abc import Hashable
from dataclasses import replace
from decimal import Decimal
from math import isfinite

from driftlab.answers.measures import measure_columns
from driftlab.answers.remainder import states_otherwise
from driftlab.answers.stances import count_outcomes, opposed, verdicts
from driftlab.answers.wording import reworded_apart
from driftlab.records import Answer, SqlResult, Variant
from driftlab.sameness.results import same_result

_ROUND = re.compile(r"\bround\s*\(", re.IGNORECASE)


def same_answer(a: Answer, b: Answer) -> bool:
    """Symmetric, but not transitive: "was $5M" equals both "rose to $5M" and "fell to $5M"."""
    if a.value is None or b.value is None:
        return False
    if a.result is not None and b.result is not None:
        return same_result(a.result, b.result)
    if a.result is not b.result or a.value != b.value:
        return False
    if opposed(a.stances, b.stances) or states_otherwise(a, b):
        return False
    surplus = count_outcomes(a.stances) - count_outcomes(b.stances)
    return not reworded_apart(a.wording, b.wording, more_outcomes=surplus)


def turns_clash(a: Variant, b: Variant) -> bool:
    """Whether an earlier turn gave another figure or verdict. Its wording is free.

    So is saying less on the way, as one trial narrates its calls and another does not.
    """
    if a.asides and b.asides:
        ours, theirs = set(a.asides.figures), set(b.asides.figures)
        stances = verdicts(a.asides.stances), verdicts(b.asides.stances)
        if not (ours <= theirs or theirs <= ours) or opposed(*stances, strict=False):
            return True
    return any(
        (x.figures != y.figures or opposed(x.stances, y.stances, strict=False))
        and not same_answer(x, y)
        for x, y in zip(a.earlier, b.earlier, strict=False)
    )


def turn_figures(variant: Variant) -> list[tuple[str, ...]]:
    aside = [variant.asides.figures] if variant.asides and variant.asides.figures else []
    return [answer.figures for answer in variant.earlier] + aside


def said_verdicts(variant: Variant) -> tuple[str, ...]:
    """Those of its last reply, or else of what it said before."""
    said = (variant.answer, variant.asides, *reversed(variant.earlier))
    return next(filter(None, (tuple(verdicts(each.stances)) for each in said if each)), ())


def answer_bucket(answer: Answer) -> Hashable:
    """A key that answers which are the same always share."""
    if (result := answer.result) is None:
        return answer.value
    texts = frozenset(cell for row in result.rows for cell in row if isinstance(cell, str))
    return len(result.columns), len(result.rows), texts


def same_decision(a: Answer, b: Answer, tolerance_pct: float) -> bool:
    """Query results equal up to rounding or the tolerance, or equal values of the decision."""
    if a.result is None or b.result is None:
        return a.decision is not None and a.decision == b.decision
    if same_result(a.result, b.result) or _rounds(a, b.result) or _rounds(b, a.result):
        return True
    if not tolerance_pct or answer_bucket(a) != answer_bucket(b):
        return False
    measures = (
        measure_columns(a.result, a.details.get("query", "")),
        measure_columns(b.result, b.details.get("query", "")),
    )
    return same_result(a.result, b.result, tolerance_pct, measures)


def _rounds(answer: Answer, exact: SqlResult) -> bool:
    """Whether its query calls ROUND, and its rows are `exact` to the decimals that they show."""
    if not (answer.result and _ROUND.search(answer.details.get("query", ""))):
        return False
    floats = (cell for row in answer.result.rows for cell in row if isinstance(cell, float))
    shown = (-int(Decimal(repr(cell)).as_tuple().exponent) for cell in filter(isfinite, floats))
    if (decimals := max(shown, default=None)) is None:
        return False
    rows = tuple(
        tuple(round(cell, decimals) if isinstance(cell, float) else cell for cell in row)
        for row in exact.rows
    )
    return same_result(answer.result, replace(exact, rows=rows))


def same_facts(a: Answer, b: Answer) -> bool:
    """Equal figures and citations. The facts of a query are its rows."""
    if a.value is None or b.value is None or a.result is not None or b.result is not None:
        return same_answer(a, b)
    return tuple(a.figures) == tuple(b.figures) and tuple(a.citations) == tuple(b.citations)
