"""Reads an answer key: a file that gives each case's id and expected answer, and no input."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from driftlab.files.cases import (
    EXPECTED_FIELDS,
    ID_FIELDS,
    MESSAGE_COLUMNS,
    PROMPT_FIELDS,
    RAGAS_PROMPT,
    Columns,
    case_rows,
    expected_value,
)
from driftlab.files.row import field_key


def read_answer_key(path: Path, run_columns: Iterable[str]) -> dict[str, Any] | None:
    """Return `expected` by case id, or None if the file is no answer key.

    It is none if it has no `expected`, or has an input or any of the `run_columns`.
    """
    inputs = (*PROMPT_FIELDS, *MESSAGE_COLUMNS, RAGAS_PROMPT, "messages", "turns", *run_columns)
    others = set(map(field_key, inputs)) - set(map(field_key, (*ID_FIELDS, *EXPECTED_FIELDS)))
    key, has_expected = dict[str, Any](), False
    for row in case_rows(path, Columns(optional=ID_FIELDS)):
        if not (row.find(ID_FIELDS)[0] and others.isdisjoint(map(field_key, row.names))):
            return None
        if not (case_id := row.label(*ID_FIELDS)) or case_id in key:
            raise row.error("its id is blank, or is also on an earlier row. Give each case once.")
        name, value = row.find(EXPECTED_FIELDS)
        key[case_id] = expected_value(row, name, value) if name else None
        has_expected |= bool(name)
    return key if has_expected else None
