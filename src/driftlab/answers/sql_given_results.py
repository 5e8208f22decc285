"""Converts a query result from the shapes in which Python code holds one."""

import math
from collections.abc import Iterable, Mapping
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

from driftlab.core.errors import DriftlabError
from driftlab.core.records import Cell, SqlResult


def as_result(given: Any) -> SqlResult | None:
    """Convert one value, rows, records or a data frame. Return None if it reports a failure."""
    if isinstance(given, SqlResult):
        return given
    if isinstance(given, Mapping):
        if given.get("error"):
            return None
        if "rows" not in given:
            return _table([given])
        return _table(given["rows"], given.get("columns"))
    if hasattr(given, "itertuples"):
        return _table(given.itertuples(index=False, name=None), list(given.columns))
    if _is_sequence(given):
        return _table(given)
    if isinstance(given, BaseException) or _cell(given) in (None, "nan", ""):
        return None
    return _table([given])


def _table(given: Iterable[Any], columns: Iterable[Any] | None = None) -> SqlResult:
    rows = list(given)
    if rows and all(hasattr(row, "keys") for row in rows):
        columns = list(rows[0].keys())
        if any(set(row.keys()) != set(columns) for row in rows):
            raise DriftlabError("The rows of a SQL result have different keys.")
        rows = [[row[name] for name in columns] for row in rows]
    cells = tuple(tuple(map(_cell, row if _is_sequence(row) else [row])) for row in rows)
    names = tuple(map(str, columns)) if columns else ("",) * len(cells[0] if cells else ())
    if any(len(row) != len(names) for row in cells):
        raise DriftlabError("The rows of a SQL result have different lengths.")
    return SqlResult(names, cells)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _cell(value: Any) -> Cell:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real | Decimal):
        if not math.isfinite(value):
            return str(float(value))
        # Some drivers give identifiers as decimals, with more digits than a float holds.
        whole = isinstance(value, Decimal) and value.as_tuple().exponent == 0
        return int(str(value)) if whole else float(value)
    return str(value)
