"""Reads rows from a data frame or a list, without importing pandas, polars or numpy."""

import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path, PurePath
from typing import Any
from uuid import UUID

from driftlab.core.errors import DriftlabError
from driftlab.files.limits import MAX_DEPTH, TOO_DEEP
from driftlab.files.row import Row, row_error

_Pairs = list[tuple[str, Any]]


def frame_rows(value: Any, name: str) -> Iterator[Row]:
    """Yield the rows of a pandas or polars frame, or of a list of dicts or prompts.

    Error messages call the input `name`, and count its rows from 1.
    """
    source = Path(name)
    records = _records(value, name)
    columns: dict[str, list[Any]] = {}
    for pairs in records:
        for column, cell in pairs:
            columns.setdefault(column, []).append(cell)
    integers = {column for column, cells in columns.items() if _were_integers(cells)}
    dates = {column for column, cells in columns.items() if _are_dates(cells)}

    def shown(column: str, cell: Any) -> Any:
        if column in integers and not _is_blank(cell):
            return int(cell)
        return _json_value(cell.date() if column in dates and not _is_blank(cell) else cell, 1)

    for number, pairs in enumerate(records, 1):
        try:
            cells = [(column, shown(column, cell)) for column, cell in pairs]
        except ValueError as error:
            raise row_error(source, number, str(error), "row") from None
        if any(cell is not None for _, cell in cells):
            yield Row.of(source, number, cells, "row")


def _records(value: Any, name: str) -> list[_Pairs]:
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(value, pandas.DataFrame):
        named = [level for level in value.index.names if level and level not in value.columns]
        frame = value.reset_index(named) if named else value
        return _columns_to_rows([(str(column), series.array) for column, series in frame.items()])
    if polars and isinstance(value, polars.DataFrame | polars.LazyFrame):
        # Widened as it is, a 32-bit 0.1 would read 0.10000000149.
        exact = polars.col(polars.Float32).cast(polars.String).cast(polars.Float64)
        frame = value.lazy().with_columns(exact).collect()
        return _columns_to_rows([(series.name, series.to_list()) for series in frame.get_columns()])
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise DriftlabError(
            f"{name} is a {type(value).__name__}. Give a list of dicts, or a data frame."
        )
    records: list[_Pairs] = []
    for number, item in enumerate(value, 1):
        record = {"prompt": item} if isinstance(item, str) else item
        if not isinstance(record, Mapping):
            cause = f"expected a dict or a string, not {type(item).__name__}."
            raise row_error(Path(name), number, cause, "row")
        records.append([(str(column), cell) for column, cell in record.items()])
    return records


def _columns_to_rows(columns: Sequence[tuple[str, Iterable[Any]]]) -> list[_Pairs]:
    names = [name for name, _ in columns]
    rows = zip(*(cells for _, cells in columns), strict=True)
    return [list(zip(names, row, strict=True)) for row in rows]


def _were_integers(cells: Sequence[Any]) -> bool:
    """Whether these are integers that pandas turned into floats because one was blank."""
    if not all(isinstance(cell, float) for cell in cells):
        return False
    numbers = [cell for cell in cells if not math.isnan(cell)]
    return len(numbers) < len(cells) and all(n.is_integer() and abs(n) <= 2**53 for n in numbers)


def _are_dates(cells: Sequence[Any]) -> bool:
    """Whether these are all midnights, which is how pandas holds dates."""
    return all(
        isinstance(cell, datetime) and cell.timetz() == time()
        for cell in cells
        if not _is_blank(cell)
    )


def _is_blank(value: Any) -> bool:
    if isinstance(value, float):
        return math.isnan(value)
    pandas = sys.modules.get("pandas")
    return value is None or bool(pandas and (value is pandas.NA or value is pandas.NaT))


def _json_value(value: Any, depth: int) -> Any:
    if type(value) is str:
        return value
    if _is_blank(value):
        return None
    match value:
        case Enum():
            return _json_value(value.value, depth)
        case bool():
            return value
        case int():
            return int(value)
        case float():
            return float(value) if math.isfinite(value) else str(float(value))
        case str() | date() | time() | timedelta() | Decimal() | UUID() | PurePath():
            return str(value)
        case Mapping() | list() | tuple() if depth == MAX_DEPTH:
            raise ValueError(TOO_DEEP)
        case Mapping():
            return {str(key): _json_value(item, depth + 1) for key, item in value.items()}
        case list() | tuple():
            return [_json_value(item, depth + 1) for item in value]
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.floating):
        return _json_value(float(str(value)), depth)
    if numpy and isinstance(value, numpy.datetime64 | numpy.timedelta64):
        return None if numpy.isnat(value) else str(value)
    if numpy and isinstance(value, numpy.generic | numpy.ndarray):
        return _json_value(value.tolist(), depth)
    raise ValueError(f"a value of type {type(value).__name__} has no JSON form. Give it as text.")
