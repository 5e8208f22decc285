"""Reads the sheets of an Excel workbook, with each cell as the text that it shows.

openpyxl streams the cells. In that mode it does not report merged cells, so those are found in
the sheet's XML, whose place and form the .xlsx standard defines.
"""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import time, timedelta
from functools import cache, partial
from itertools import count, repeat
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

from openpyxl import load_workbook
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.styles.numbers import is_date_format
from openpyxl.utils.escape import unescape
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.xml.constants import REL_NS

from driftlab.core.errors import DriftlabError
from driftlab.files.cell_formats import format_cell
from driftlab.files.limits import MAX_UNPACKED_BYTES
from driftlab.files.text import read_bytes

_MAX_CELL_LENGTH = 32_767
_MAX_ROW_NUMBER = 2**24  # far beyond Excel's. openpyxl counts through every row that is left out
_MERGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s/>]")
_CALCULATE_ON_LOAD = re.compile(rb"""fullCalcOnLoad=["'](?:1|true)""")


class SheetCell(NamedTuple):
    text: str
    problem: str | None = None  # why `text` is not what its author put there


class Sheet:
    """One worksheet. `open_book(data_only=...)` gives openpyxl's view of values or of formulas."""

    def __init__(
        self, path: Path, name: str, xml: bytes, open_book: Callable[..., Any], calculated: bool
    ) -> None:
        self.name = name
        self.hidden: bool = open_book(data_only=True)[name].sheet_state != "visible"
        self.merges = [CellRange(found.decode()) for found in _MERGE.findall(xml)]
        # A lower bound: the rows that end in a value. Parsing them takes far longer.
        ends = xml.count(b"</v></c></row>") + xml.count(b"</is></c></row>")
        self.min_row_count = ends - xml.count(b"<v></v></c></row>")
        self._has_formulas = bool(_FORMULA.search(xml))
        self._path, self._open_book, self._calculated = path, open_book, calculated

    def rows(self) -> Iterator[tuple[int, dict[int, SheetCell]]]:
        """Yield the number of each row that is not blank, and its cells by column number."""
        values = self._cells(data_only=True)
        # openpyxl gives a formula or its saved value. Both are needed to tell blank from unsaved.
        formulas = self._cells(data_only=False) if self._has_formulas else repeat(())
        for number in count(1):
            with _reading(self._path):
                if (cells := next(values, None)) is None:
                    return
                if number > _MAX_ROW_NUMBER:
                    raise ValueError("a row number is out of range")
                computed = {cell.column for cell in next(formulas) if cell.data_type == "f"}
                row = {
                    column: self._read(cell, column in computed)
                    for column, cell in enumerate(cells, 1)
                    if cell.value is not None or column in computed
                }
            if row := {column: cell for column, cell in row.items() if cell != ("", None)}:
                yield number, row

    def _cells(self, *, data_only: bool) -> Iterator[Any]:
        sheet = self._open_book(data_only=data_only)[self.name]
        sheet.reset_dimensions()  # some programs write a wrong size, which would cut off cells
        yield from sheet.iter_rows()

    def _read(self, cell: Any, is_formula: bool) -> SheetCell:
        value = cell.value
        if is_formula:
            if cell.data_type == "e":
                return SheetCell(str(value), f"a formula that gives {value}. Fix or clear it")
            # Some programs store 0 for every formula, and ask Excel to calculate on opening.
            unset = value is None and cell.data_type not in ("str", "inlineStr")
            if unset or (not self._calculated and value in (None, "", 0, time(), timedelta())):
                fix = "Open the workbook in a spreadsheet program, recalculate, and save it"
                return SheetCell("", f"a formula with no saved value. {fix}")
        if value is None:
            return SheetCell("")
        if not isinstance(value, str):
            return SheetCell(format_cell(value, cell.number_format))
        # openpyxl puts this error in place of a number that is too large for a date.
        if (cell.data_type, value) == ("e", "#VALUE!") and is_date_format(cell.number_format):
            cause = f"a value which its format {cell.number_format} cannot show. Change that"
            return SheetCell(value, cause)
        if len(value) == _MAX_CELL_LENGTH:
            cause = f"{_MAX_CELL_LENGTH:,} characters, where Excel cuts a text. Use CSV or JSONL"
            return SheetCell(value, cause)
        return SheetCell(unescape(value))


def read_sheets(path: Path) -> list[Sheet]:
    """Open the workbook at `path` and return its worksheets, hidden ones included."""
    data = io.BytesIO(read_bytes(path))
    with _reading(path), ZipFile(data) as archive:
        # zipfile stops at the size that a member declares, so these sizes can be trusted.
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise DriftlabError(
                f"{path} unpacks to over the limit of {MAX_UNPACKED_BYTES >> 20} MB for a "
                "workbook. Save the sheet as CSV, or split it."
            )
        open_book = cache(partial(load_workbook, data, read_only=True, keep_links=False))
        names = [sheet.title for sheet in open_book(data_only=True).worksheets]
        package = get_dependents(archive, "_rels/.rels")
        book = next(link.target for link in package if link.Type.endswith("/officeDocument"))
        book_xml = archive.read(book)
        calculated = not _CALCULATE_ON_LOAD.search(book_xml)
        targets = {link.Id: link.target for link in get_dependents(archive, get_rels_path(book))}
        files = {
            sheet.get("name"): targets.get(sheet.get(f"{{{REL_NS}}}id"), "")
            for sheet in ElementTree.fromstring(book_xml).iterfind("{*}sheets/{*}sheet")
        }
        return [Sheet(path, n, archive.read(files[n]), open_book, calculated) for n in names]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about parts that are not read
            yield
    except DriftlabError:
        raise
    except Exception as error:  # openpyxl lets through whatever error a damaged part causes
        raise DriftlabError(
            f"{path} is a damaged workbook, or a zip archive of another kind "
            f"({' '.join(str(error).split())[:80]}). Save it again as .xlsx or CSV."
        ) from error
