"""Finds the table in a workbook: its sheet, its header, and what its merged cells mean."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from openpyxl.utils import get_column_letter
from openpyxl.worksheet.cell_range import CellRange

from driftlab.core.errors import DriftlabError
from driftlab.files.csv_rows import HEADER_WITHIN_ROWS, MissingColumnError, repeats_header
from driftlab.files.limits import MAX_FILE_BYTES
from driftlab.files.row import Row, field_key, row_error, too_many_cases
from driftlab.files.sheets import Sheet, SheetCell, read_sheets

_Rows = Iterator[tuple[int, dict[int, SheetCell]]]
_GUIDE_NAMES = ("readme", "instructions", "notes", "about")
_BLANK = SheetCell("")


class _Table(NamedTuple):
    sheet: Sheet
    header: int
    names: dict[int, str]  # by column
    rows: _Rows
    has_rows: bool
    is_a_guide: bool  # it describes the columns of another sheet


def sheet_rows(
    path: Path, required: Sequence[str], optional: Sequence[str], max_cases: int | None
) -> Iterator[Row]:
    needed = set(map(field_key, required))
    known = needed | set(map(field_key, optional))
    table = _choose_table(path, required, needed, known)
    if max_cases and table.sheet.min_row_count - table.header > max_cases:
        raise too_many_cases(path, max_cases)
    unit, names = f"sheet '{table.sheet.name}', row", list(table.names.values())
    characters = 0
    for number, cells in _unmerged(table, path, unit, needed):
        texts = []
        for column, name in table.names.items():
            text, problem = cells.get(column, _BLANK)
            if problem and (not text or field_key(name) in known):
                cause = f"{get_column_letter(column)}{number} holds {problem}."
                raise row_error(path, number, cause, unit)
            texts.append(text)
        # A workbook stores a text once, however many cells show it.
        if (characters := characters + sum(map(len, texts))) > MAX_FILE_BYTES:
            cause = f"its text is over the limit of {MAX_FILE_BYTES >> 20} MB. Split it."
            raise row_error(path, number, cause, unit)
        if "".join(texts).strip() and not repeats_header(texts, names):
            yield Row.of(path, number, list(zip(names, texts, strict=True)), unit)


def _choose_table(path: Path, required: Sequence[str], needed: set[str], known: set[str]) -> _Table:
    sheets = read_sheets(path)
    tables = [table for sheet in sheets if (table := _find_table(sheet, needed, known))]
    visible = [table for table in tables if not table.sheet.hidden]
    filled = [table for table in visible if table.has_rows] or visible[:1]
    filled = [table for table in filled if not table.is_a_guide] or filled
    wanted = " or ".join(required[:3])
    if len(filled) > 1:
        raise DriftlabError(
            f"{path} has a column named {wanted} in {len(filled)} sheets: "
            f"{_names([table.sheet for table in filled])}. Hide or delete all but the one to read."
        )
    if tables and not filled:
        raise DriftlabError(
            f"{path} has a column named {wanted} only in a hidden sheet, "
            f"{_names([table.sheet for table in tables])}. Unhide it to have it read."
        )
    if not filled:
        sheets = [sheet for sheet in sheets if not sheet.hidden]
        first = next((cells for sheet in sheets for _, cells in sheet.rows()), {})
        start = ", ".join(cell.text for cell in first.values())
        raise MissingColumnError(
            f"{path}: no column is named {wanted} in the sheets {_names(sheets)}; "
            f"the file starts {start[:80]!r}. Add or rename the column."
        )
    return filled[0]


def _find_table(sheet: Sheet, needed: set[str], known: set[str]) -> _Table | None:
    """As in CSV, the header is the first of the rows that name the most fields."""
    rows = sheet.rows()
    start = list(islice(rows, HEADER_WITHIN_ROWS + 1))
    best, most = None, 0
    for index, (_, cells) in enumerate(start[:HEADER_WITHIN_ROWS]):
        keys = {field_key(cell.text) for cell in cells.values() if len(cell.text) < 200}
        if keys & needed and len(keys & known) > most:
            best, most = index, len(keys & known)
    if best is None:
        return None
    (header, cells), *below = start[best:]
    names = {column: cell.text for column, cell in sorted(cells.items()) if cell.text.strip()}
    first = min(names)
    listed = {field_key(row[first].text) for _, row in start if first in row} & known
    is_a_guide = field_key(sheet.name) in _GUIDE_NAMES or (most == 1 and len(listed) > 1)
    return _Table(sheet, header, names, chain(below, rows), bool(below), is_a_guide)


def _unmerged(table: _Table, path: Path, unit: str, needed: Collection[str]) -> _Rows:
    """Copy a vertically merged cell into each of its rows, unless that invents a record."""
    columns = list(table.names)
    starts: dict[int, list[tuple[int, CellRange]]] = {}
    for merge in table.sheet.merges:
        under = columns[bisect_left(columns, merge.min_col) : bisect_right(columns, merge.max_col)]
        if merge.min_row <= table.header or not under:
            continue
        across = under != [merge.min_col]
        if across or (merge.max_row > merge.min_row and field_key(table.names[under[0]]) in needed):
            cause = (
                f"the cells {merge.coord} are merged, so it is unclear what "
                f"'{table.names[under[-1]]}' holds. Unmerge them, and fill or clear each."
            )
            raise row_error(path, merge.min_row, cause, unit)
        starts.setdefault(merge.min_row, []).append((under[0], merge))
    carried: dict[int, tuple[int, SheetCell]] = {}
    for number, cells in table.rows:
        for column, merge in starts.get(number, ()):
            carried[column] = merge.max_row, cells.get(column, _BLANK)
        yield number, cells | {at: cell for at, (last, cell) in carried.items() if number <= last}


def _names(sheets: Sequence[Sheet]) -> str:
    return ", ".join(f"'{sheet.name}'" for sheet in sheets)
