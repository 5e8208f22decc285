"""The sheets of an Excel workbook, with each cell as the text that it shows."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from openpyxl import load_workbook
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils.cell import get_column_letter
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from openpyxl.worksheet.cell_range import CellRange
from xlfmt import format_value

from driftlab.core.errors import DriftlabError
from driftlab.files.limits import MAX_UNPACKED_BYTES
from driftlab.files.text import read_bytes

_FULL_CELL = 32_767
_MERGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_TO_BE_CALCULATED = re.compile(rb"""fullCalcOnLoad=["'](?:1|true)""")
_LANGUAGE = re.compile(r"\[\$-([\w-]+)\]")
_ENGLISH = re.compile(r"en-|\w*09$")
# Excel shows these two built-in formats as each computer's region likes, so they have no one look.
_REGIONAL = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}


class SheetCell(NamedTuple):
    text: str
    fault: str | None = None  # why `text` is not what its author put there


class Sheet:
    def __init__(self, path: Path, sheet: Any, calculated: bool) -> None:
        self.name: str = sheet.title
        self.hidden: bool = sheet.sheet_state != "visible"
        self._path, self._sheet, self._calculated = path, sheet, calculated
        self._format = cache(self._number_format)

    def rows(self) -> Iterator[tuple[int, dict[int, SheetCell]]]:
        """Each row that shows anything: its number, and its cells by the number of their column."""
        with _reading(self._path), self._sheet._get_source() as source:
            parser = _Parser(source, self._sheet._shared_strings, data_only=True)
            for number, cells in parser.parse():
                shown = {cell["column"]: self._shown(cell) for cell in cells}
                if shown := {column: cell for column, cell in shown.items() if cell != ("", None)}:
                    yield number, shown

    def merges(self) -> list[CellRange]:
        """They follow the rows in the file, and the library would parse every row to get there."""
        with _reading(self._path), self._sheet._get_source() as source:
            return [CellRange(found.decode()) for found in _MERGE.findall(source.read())]

    def fewest_rows(self) -> int:
        """How many rows end in a value. Parsing them takes far longer."""
        with _reading(self._path), self._sheet._get_source() as source:
            xml: bytes = source.read()
        ends = xml.count(b"</v></c></row>") + xml.count(b"</is></c></row>")
        return ends - xml.count(b"<v></v></c></row>")

    def _shown(self, cell: dict[str, Any]) -> SheetCell:
        value = cell["value"]
        if cell["formula"]:
            if cell["data_type"] == "e":
                return SheetCell(str(value), f"a formula that gives {value}. Fix or clear it")
            # Some writers store 0 for every formula, and ask Excel to calculate on opening.
            unset = value is None and cell["data_type"] not in ("str", "inlineStr")
            if unset or (not value and not self._calculated):
                fix = "Open the workbook in a spreadsheet program, recalculate, and save it"
                return SheetCell("", f"a formula with no saved value. {fix}")
        if value is None:
            return SheetCell("")
        if isinstance(value, str):
            if len(value) == _FULL_CELL:
                cause = f"{_FULL_CELL:,} characters, where Excel cuts a text. Use CSV or JSONL"
                return SheetCell(value, cause)
            return SheetCell(unescape(value))
        code = self._format(cell["style_id"])
        if code in ("General", "@") and type(value) in (int, float):
            return SheetCell(_in_full(value))
        try:
            return SheetCell(_formatted(value, code, self._sheet.parent.epoch == CALENDAR_MAC_1904))
        except (ArithmeticError, LookupError, ValueError):
            return SheetCell(
                str(value), f"{value}, which its format {code} cannot show. Change that"
            )

    def _number_format(self, style: int) -> str:
        code = str(ReadOnlyCell(self._sheet, 1, 1, None, style_id=style).number_format)
        language = _LANGUAGE.search(code)
        if language and not _ENGLISH.match(language[1]) and re.search("dd|yy", code, re.I):
            return _REGIONAL["m/d/yy h:mm" if "h" in code.lower() else "mm-dd-yy"]
        code = _LANGUAGE.sub("", code)
        return "General" if code.lower() == "general" else _REGIONAL.get(code, code)


def cell_name(row: int, column: int) -> str:
    return f"{get_column_letter(column)}{row}"


def read_sheets(path: Path) -> list[Sheet]:
    data = io.BytesIO(read_bytes(path))
    with _reading(path), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and drawings, which are not read
        archive = zipfile.ZipFile(data)
        # zipfile stops at the size that a member declares, so these sizes can be trusted.
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise DriftlabError(
                f"{path} unpacks to over the limit of {MAX_UNPACKED_BYTES >> 20} MB for a "
                "workbook. Save the sheet as CSV, or split it."
            )
        book = load_workbook(data, read_only=True, data_only=True, keep_links=False)
        parts = (name for name in archive.namelist() if re.fullmatch(r"xl/workbook\d*\.xml", name))
        calculated = not any(_TO_BE_CALCULATED.search(archive.read(name)) for name in parts)
        return [Sheet(path, sheet, calculated) for sheet in book.worksheets]


class _Parser(WorkSheetParser):
    """The library gives a formula or its value, and both are needed to tell blank from unsaved."""

    def parse_cell(self, element: Any) -> Any:
        return {**super().parse_cell(element), "formula": element.find(FORMULA_TAG) is not None}

    def parse_extensions(self, element: Any) -> None:
        """They hold no cells, and the library would warn about each."""


def _in_full(number: float) -> str:
    """With the 15 digits that Excel keeps, though it shortens a number to fit its column."""
    if isinstance(number, int):
        return str(number)
    digits = f"{number:.15G}"
    return f"{Decimal(digits):f}" if 1e-9 <= abs(number) < 1 else digits


@lru_cache(maxsize=4096, typed=True)
def _formatted(value: Any, code: str, from_1904: bool) -> str:
    return str(format_value(value, code, date1904=from_1904)).strip()


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except DriftlabError:
        raise
    except Exception as error:  # the library lets through whatever a damaged part causes
        raise DriftlabError(
            f"{path} is a damaged workbook, or a zip archive of another kind "
            f"({' '.join(str(error).split())[:80]}). Save it again as .xlsx or CSV."
        ) from error
