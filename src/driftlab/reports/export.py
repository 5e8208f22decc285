"""Tables as CSV that is safe to open in a spreadsheet."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from driftlab.reports.safe_text import inert

CsvRow = Mapping[str, Any]


def write_csv(path: Path, tables: Sequence[tuple[CsvRow, Iterator[CsvRow]]]) -> None:
    """Write the tables to one file. Each comes with labels that are repeated on its rows."""
    started = [(labels, first, rows) for labels, rows in tables if (first := next(rows, None))]
    columns = [key for labels, _, _ in started for key in labels]
    columns = list(dict.fromkeys(columns + [key for _, first, _ in started for key in first]))
    # The byte-order mark makes Excel read UTF-8. Quoting all text keeps a semicolon in a reply
    # from starting a new cell where that is the separator.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_cell, columns))
        for labels, first, rows in started:
            for row in chain([first], rows):
                writer.writerow(_cell(row.get(key, labels.get(key))) for key in columns)


def _cell(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = inert(value)
    return (
        f"'{text}" if text.lstrip().startswith(tuple("=+-@＝＋－＠")) or text[:1] == "\t" else text
    )
