"""Reads delimited text as spreadsheets save it, finding the header and the delimiter."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

from driftlab.errors import DriftlabError
from driftlab.files.row import broken, field_key

_HEADER_WITHIN_LINES = 50
_LONGEST_CELL = 2**31 - 1
_DELIMITERS = ",;\t|"
# A one-column file has no delimiter, and its commas are part of the text.
_NO_DELIMITER = "\x1f"


class MissingColumnError(DriftlabError):
    """No line of the file is a header with the column that is needed."""


class _Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]
    padded: bool  # a space follows each delimiter


def csv_records(
    file: TextIO, path: Path, required: Sequence[str], optional: Sequence[str]
) -> Iterator[tuple[int, list[tuple[str, str]]]]:
    """Each row's line and its cells by column name."""
    # The csv module has one limit for the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    header = _find_header(list(islice(file, _HEADER_WITHIN_LINES)), path, required, optional)
    reader = csv.reader(
        islice(_lines(file), header.line, None),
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
            raise broken(path, line, cause) from error
        if cells is None:
            return
        if not "".join(cells).strip(" \t\r\n\xa0\x1a") or _repeats(cells, header.names):
            continue
        if "".join(cells[width:]).strip():
            cause = f"{len(cells)} cells under {width} column names. Put quotes around any cell"
            raise broken(path, line, f"{cause} that holds {header.delimiter!r}.")
        yield line, [pair for pair in zip(header.names, cells, strict=False) if pair[0].strip()]


def _lines(file: TextIO) -> Iterable[str]:
    """Lines, with LF endings if the file uses just one kind. A mix is kept: it may be a drift."""
    file.seek(0)
    endings = {line[len(line.rstrip("\r\n")) :] for line in file} - {""}
    file.seek(0)
    if len(endings) != 1 or endings == {"\n"}:
        return file
    return (line.rstrip("\r\n") + "\n" for line in file)


def _repeats(cells: Sequence[str], names: Sequence[str]) -> bool:
    """Whether a row is the header again, as where two exports were joined."""
    return len(names) > 1 and cells[1:] == names[1:] and field_key(cells[0]) == field_key(names[0])


def _find_header(
    lines: Sequence[str], path: Path, required: Sequence[str], optional: Sequence[str]
) -> _Header:
    needed = set(map(field_key, required))
    known = needed | set(map(field_key, optional))
    best, best_score = None, (0, 0)
    for number, line in enumerate(lines, 1):
        for delimiter in [mark for mark in _DELIMITERS if mark in line] or [_NO_DELIMITER]:
            names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            keys = {field_key(name) for name in names if len(name) < 200}
            score = (len(keys & known), len(names))
            # A later line wins only by naming more fields, as a header does below a title.
            if keys & needed and (
                score[0] > best_score[0] or (best and best.line == number and score > best_score)
            ):
                padded = not re.search(f"{re.escape(delimiter)}[^ \r\n]", line) and len(names) > 1
                best, best_score = _Header(number, delimiter, names, padded), score
    if best is None:
        number, line = next(((n, s) for n, s in enumerate(lines, 1) if s.strip()), (1, ""))
        raise MissingColumnError(
            f"{path}, line {number}: no column is named {' or '.join(required[:3])}; "
            f"the file starts {line.strip()[:80]!r}. Add or rename the column."
        )
    return best
