"""Tells measured amounts, to which a tolerance may apply, from identifiers, years and dates."""

import re
from collections.abc import Sequence

from driftlab.answers.sql_text import select_list
from driftlab.core.records import Cell, SqlResult

_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_AGGREGATE = re.compile(r"\b(?:count|sum|total|avg)\s*\(", re.I)
_AVERAGE_OF_A_COLUMN = re.compile(r"\bavg\s*\(([\w.\s\"`]+)\)", re.I)
_QUANTITY_OF = re.compile(r"\b(?:number|num|no) of\b|^(?:num|n) (?=\w)|\b(?:per|by) \w+")
_EXACT = re.compile(
    r"\b(?:\w{0,3}id|ids|uuid|key|code|no|nr|num|number|ref|zip|zipcode|postcode|postal|phone|fax"
    r"|ssn|cik|cusip|isin|isbn|iban|sku|version|rank|ranking|position|index|status|type|flag"
    r"|year|yr|fy|quarter|month|week|day|hour|date|datetime|time|timestamp|epoch|period|dob|at"
    r"|strftime|julianday|unixepoch|lat|latitude|lon|lng|longitude)\b(?<!paid)(?<!bid)"
)
_MEASURE = re.compile(
    r"\b(?:amount|amt|total|sum|count|cnt|avg|average|mean|price|cost|revenue|sale|income|profit"
    r"|loss|balance|salary|wage|budget|expense|spend|spent|fee|tax|value|quantity|qty|volume|unit"
    r"|rate|ratio|pct|percent|percentage|share|score|point|population|capacity|weight|height|age"
    r"|length|size|area|distance|duration|asset|liability|earning|exposure|cent|paid|payment"
    r"|attendance|enrollment|speed|vote|stock)s?\b"
)


def measure_columns(result: SqlResult, query: str = "") -> list[int]:
    """The positions of the measures. A column in doubt is not one, and so must match exactly."""
    expressions = select_list(query)
    if len(expressions) != len(result.columns):
        expressions = list(result.columns)
    # A bare number, or the number that ends a row, in a result that came without names.
    last = len(result.columns) - 1
    unnamed_value = not any(result.columns) and (last > 0 or len(result.rows) == 1)
    return [
        index
        for index, (name, expression) in enumerate(zip(result.columns, expressions, strict=True))
        if _is_measure(
            name, expression, [row[index] for row in result.rows], unnamed_value and index == last
        )
    ]


def names_a_key(name: str) -> bool:
    """Whether a column or field name speaks of an identifier, a year or a date."""
    return bool(_EXACT.search(_QUANTITY_OF.sub("", _words(name))))


def _is_measure(name: str, expression: str, cells: Sequence[Cell], by_default: bool) -> bool:
    numbers = [cell for cell in cells if isinstance(cell, int | float)]
    if not numbers:
        return False
    if _AGGREGATE.search(expression) and not re.search(r"\b(?:select|over)\b", expression, re.I):
        average = _AVERAGE_OF_A_COLUMN.search(expression)
        return not (average and names_a_key(average[1]))
    if names_a_key(expression) or names_a_key(name):
        return False
    said = _words(f"{name} {expression}")
    if _MEASURE.search(said) or _QUANTITY_OF.search(said):
        return True
    if all(map(_looks_like_a_date, numbers)):
        return False
    return by_default or any(isinstance(number, float) for number in numbers)


def _words(name: str) -> str:
    return " ".join(_NAME_WORD.findall(name)).lower()


def _looks_like_a_date(number: float) -> bool:
    """Whether a number has the form of 2024, 202412 or 20241231."""
    return number == int(number) and bool(
        re.fullmatch(r"(?:1[89]|20)\d\d(?:(?:0[1-9]|1[0-2])(?:[0-3]\d)?)?", str(int(number)))
    )
