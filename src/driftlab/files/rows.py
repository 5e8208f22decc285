"""Reads the rows of a JSONL, JSON, YAML or CSV file, or of an Excel workbook."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from driftlab.core.errors import DriftlabError
from driftlab.files.csv_rows import csv_records
from driftlab.files.json_rows import json_records
from driftlab.files.limits import MAX_YAML_BYTES
from driftlab.files.row import Row, field_key, outer_field, row_error, too_many_cases
from driftlab.files.text import OLD_OFFICE, ZIP, open_text, unreadable

YAML_SUFFIXES = (".yaml", ".yml")
# As copied from a chat, perhaps below a line such as "Here is the file:".
_FENCE = re.compile(r'(?:[^"\r\n]*:[\r\n]+)?```\w* *[\r\n]')


def read_rows(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str],
    *,
    bare_text: bool = False,
    max_cases: int | None = None,
) -> Iterator[Row]:
    """Yield the rows of the file at `path`. Each is expected to have a field in `required`.

    The field names also tell a CSV header from a title, and a JSON row from an object that wraps
    the rows. With `bare_text`, a string is a row whose only field is `required[0]`. A file that
    clearly has more than `max_cases` rows is refused unparsed; the caller must still count them.
    """
    keys = {field_key(outer_field(name)) for name in required}
    # A dotted name is a column of its own, or leads into the JSON in one.
    columns = list(dict.fromkeys(n for name in required for n in (name, outer_field(name))))
    suffix = path.suffix.lower()
    if _is_workbook(path):
        from driftlab.files.sheet_rows import sheet_rows

        yield from sheet_rows(path, columns, optional, max_cases)
        return
    with open_rows(path) as file:
        first = first_character(file, path)
        records: Iterator[tuple[int, Any]]
        if suffix in YAML_SUFFIXES:
            from driftlab.files.yaml_rows import min_record_count, yaml_records

            text = file.read()
            if max_cases and min_record_count(text) > max_cases:
                raise too_many_cases(path, max_cases)
            records = yaml_records(text, path, keys)
        elif suffix in (".json", ".jsonl", ".ndjson") or (
            first in "{[" and suffix not in (".csv", ".tsv")
        ):
            records = json_records(file, path, keys)
        else:
            for line, cells in csv_records(file, path, columns, optional):
                yield Row.of(path, line, cells)
            return
        for line, record in records:
            if isinstance(record, str) and bare_text:
                record = {required[0]: record}
            if not isinstance(record, dict):
                raise row_error(path, line, f"expected an object with a '{required[0]}' field.")
            if record:
                yield Row.of(path, line, record.items())


def open_rows(path: Path) -> TextIO:
    """Open a data file as text. YAML has a lower size limit than other formats."""
    if (
        path.suffix.lower() in YAML_SUFFIXES
        and path.is_file()
        and path.stat().st_size > MAX_YAML_BYTES
    ):
        raise DriftlabError(
            f"{path} is over the limit of {MAX_YAML_BYTES >> 20} MB for YAML. Save it as JSONL."
        )
    return open_text(path)


def first_character(file: TextIO, path: Path) -> str:
    """Return the first non-blank character. Refuse an empty file or a Markdown code fence."""
    start = file.read(4096).lstrip()
    if _FENCE.match(start):
        raise DriftlabError(
            f"{path} is wrapped in a Markdown fence. Keep only what is between the ``` lines."
        )
    if not start and not file.read().strip():
        raise DriftlabError(f"{path} is empty.")
    file.seek(0)
    return start[:1]


def _is_workbook(path: Path) -> bool:
    """Decide by the first bytes, since exported files often have the wrong extension."""
    if not path.is_file():  # a pipe can be read only once
        return False
    try:
        with path.open("rb") as file:
            start = file.read(128)
    except OSError as error:
        raise unreadable(path, error) from error
    if start.startswith(OLD_OFFICE):
        kind = "an Office document in the old .xls format, or one that has a password"
    elif start.startswith(ZIP) and b"opendocument" in start:
        kind = "an OpenDocument file"
    else:
        return start.startswith(ZIP)
    raise DriftlabError(f"{path} is {kind}. Save it as a plain .xlsx, or as CSV.")
