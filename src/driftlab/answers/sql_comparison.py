"""Compares two answers that are SQL queries, by the rows that they returned."""

import re
from collections.abc import Hashable
from dataclasses import replace
from decimal import Decimal
from math import isfinite

from driftlab.answers.measures import measure_columns
from driftlab.answers.sql_results import same_result
from driftlab.answers.sql_text import tokens
from driftlab.core.records import Answer, SqlResult, Verdict

_ROUND = re.compile(r"\bround\s*\(", re.IGNORECASE)


def result_shape(answer: Answer) -> Hashable:
    """A key that equal results always share. It is None for an answer that is no query."""
    if (result := answer.result) is None:
        return None
    texts = frozenset(cell for row in result.rows for cell in row if isinstance(cell, str))
    return len(result.columns), len(result.rows), texts


def compare_queries(a: Answer, b: Answer, tolerance_pct: float | None = None) -> Verdict:
    """Compare exactly or, given a tolerance, as `rows_match` does."""
    if a.result is None or b.result is None:
        return Verdict(False, "Only one of the replies has rows.")
    exact = tolerance_pct is None
    if not (same_result(a.result, b.result) if exact else rows_match(a, b, tolerance_pct or 0)):
        return Verdict(False, "The queries return different rows.")
    queries = [normalized_query(answer.details.get("query", "")) for answer in (a, b)]
    if not a.result.rows and queries[0] != queries[1]:
        return Verdict(None, "The queries differ, and neither returns a row.")
    return Verdict(True, "The queries return the same rows.")


def normalized_query(query: str) -> list[str]:
    """A query without its layout, its comments, or the case of what is not quoted."""
    found = (token for token in tokens(query) if token.text != ";")
    return [token.word if token.text.isidentifier() else token.text for token in found]


def rows_match(a: Answer, b: Answer, tolerance_pct: float) -> bool:
    """Whether two results are equal up to a ROUND in either query, or the tolerance."""
    assert a.result is not None and b.result is not None
    if same_result(a.result, b.result) or _rounds(a, b.result) or _rounds(b, a.result):
        return True
    if not tolerance_pct or result_shape(a) != result_shape(b):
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
