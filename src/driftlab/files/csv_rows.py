"""Reads delimited text as spreadsheets save it, finding the header and the delimiter."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

from driftlab.core.errors import DriftlabError
from driftlab.files.row import field_key, row_error

HEADER_WITHIN_ROWS = 50
_HEADER_WITHIN_CHARACTERS = 2**20
_MAX_CELL_LENGTH = 2**31 - 1
_DELIMITERS = ",;\t|"
# A one-column file has no delimiter, and its commas are part of the text.
_NO_DELIMITER = "\x1f"
# Records are told apart before the delimiter is known, so a quote opens a cell after any of them.
_INSIDE_CELL = f"[^{_DELIMITERS}\r\n]"
_QUOTED_CELL = re.compile(f'(?<!{_INSIDE_CELL}) *+"(?:[^"]++|"")*+"?')
_TEXT_AFTER_QUOTE = re.compile(f'(?<!{_INSIDE_CELL})" *+{_INSIDE_CELL}')
_LINE_END = re.compile("\r\n?|\n")
_RECORD = re.compile(f"(?:{_QUOTED_CELL.pattern}|[^\r\n])*+(?:{_LINE_END.pattern})?")


class MissingColumnError(DriftlabError):
    """No record of the file is a header with the column that is needed."""


class _Header(NamedTuple):
    line: int  # the line where it ends, since a name may hold a line break
    delimiter: str
    names: list[str]
    padded: bool  # a space follows each delimiter


def csv_records(
    file: TextIO, path: Path, required: Sequence[str], optional: Sequence[str]
) -> Iterator[tuple[int, list[tuple[str, str]]]]:
    """Yield each row's line number and its (column name, cell) pairs."""
    # The csv module has one limit for the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_LENGTH))
    header = _find_header(file.read(_HEADER_WITHIN_CHARACTERS), path, required, optional)
    reader = csv.reader(
        _without_spaces_after_quotes(islice(_lines(file), header.line, None), header),
        delimiter=header.delimiter,
        skipinitialspace=header.padded,
        strict=True,
    )
    width = max(index for index, name in enumerate(header.names, 1) if name.strip())
    while True:
        line = header.line + reader.line_num + 1
        try:
            cells = next(reader, None)
        except csv.Error as error:
            cause = f'broken quoting ({error}). Close the quote, and write each " in a cell as "".'
            raise row_error(path, line, cause) from error
        if cells is None:
            return
        if not "".join(cells).strip(" \t\r\n\xa0\x1a") or repeats_header(cells, header.names):
            continue
        if "".join(cells[width:]).strip():
            cause = f"{len(cells)} cells under {width} column names. Put quotes around any cell"
            raise row_error(path, line, f"{cause} that holds {header.delimiter!r}.")
        yield line, [pair for pair in zip(header.names, cells, strict=False) if pair[0].strip()]


def _lines(file: TextIO) -> Iterable[str]:
    """Return the lines, with LF endings unless the file mixes kinds, which may be drift."""
    file.seek(0)
    endings = {line[len(line.rstrip("\r\n")) :] for line in file} - {""}
    file.seek(0)
    if len(endings) != 1 or endings == {"\n"}:
        return file
    return (line.rstrip("\r\n") + "\n" for line in file)


def _without_spaces_after_quotes(lines: Iterable[str], header: _Header) -> Iterator[str]:
    """Drop the spaces between a cell's closing quote and its end, which the csv module refuses."""
    mark, padding = re.escape(header.delimiter), " *" * header.padded
    quoted = re.compile(rf'(?<![^{mark}])({padding}"(?:[^"]++|"")*+("?))(?: +(?=[{mark}\r\n]|\Z))?')
    is_open = False  # whether a quoted cell goes on from the line before
    for line in lines:
        if '"' in line:
            text, start = '"' * is_open + line, int(is_open)
            cells = quoted.findall(text)
            is_open = bool(cells) and not cells[-1][1]
            line = quoted.sub(r"\1", text)[start:] if '" ' in line else line
        yield line


def repeats_header(cells: Sequence[str], names: Sequence[str]) -> bool:
    """Whether a row is the header again, as where two exports were joined."""
    return len(names) > 1 and cells[1:] == names[1:] and field_key(cells[0]) == field_key(names[0])


def _find_header(
    start: str, path: Path, required: Sequence[str], optional: Sequence[str]
) -> _Header:
    """Find the record that names the most known fields, or the first if several tie."""
    needed = set(map(field_key, required))
    known = needed | set(map(field_key, optional))
    best, most, line = None, 0, 0
    for match in islice(_RECORD.finditer(start), HEADER_WITHIN_ROWS):
        record = match[0]
        line += len(_LINE_END.findall(record.rstrip("\r\n"))) + 1
        outline = _QUOTED_CELL.sub('"', record)
        if best and _TEXT_AFTER_QUOTE.search(outline):
            break  # where this record ends is unknown, and the reader will say so
        delimiters = [mark for mark in _DELIMITERS if mark in outline] or [_NO_DELIMITER]
        if best and 1 < len(best.names) == len(_cells(record, best.delimiter)):
            delimiters = [best.delimiter]  # it fits as a row, so any other mark is a cell's text
        readings = []
        for delimiter in delimiters:
            names = _cells(record, delimiter)
            keys = {field_key(name) for name in names if len(name) < 200}
            if keys & needed and len(keys & known) > most:
                padded = len(names) > 1 and not re.search(f"[{delimiter}][^ \r\n]", record)
                readings.append((len(keys & known), _Header(line, delimiter, names, padded)))
        if readings:
            most, best = max(readings, key=lambda reading: (reading[0], len(reading[1].names)))
    if best is None:
        lines = enumerate(_LINE_END.split(start), 1)
        number, text = next(((n, s) for n, s in lines if s.strip()), (1, ""))
        raise MissingColumnError(
            f"{path}, line {number}: no column is named {' or '.join(required[:3])}; "
            f"the file starts {text.strip()[:80]!r}. Add or rename the column."
        )
    return best


def _cells(record: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([record], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:  # with this delimiter, a line break falls outside the quotes
        return []
