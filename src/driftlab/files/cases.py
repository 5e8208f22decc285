"""Reads a file of cases."""

import re
from pathlib import Path
from typing import Any

from driftlab.errors import DriftlabError
from driftlab.files.json_rows import plain
from driftlab.files.row import Row
from driftlab.files.rows import read_rows
from driftlab.hashing import hash_text
from driftlab.records import Case

MAX_CASES = 100_000
PROMPT_FIELDS = ("prompt", "question", "input")
_ID_FIELDS = ("id", "case_id")
_EXPECTED_FIELDS = ("expected", "expected_answer", "expected_output", "expected_sql")
_SWITCH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def default_case_id(prompt: str) -> str:
    """A readable id that depends on the prompt alone, so reordering a file changes nothing."""
    start = "-".join(re.findall("[a-z0-9]+", prompt[:60].lower())[:3])[:20].rstrip("-")
    return f"{start or 'case'}-{hash_text(prompt).removeprefix('sha256:')[:12]}"


def read_cases(path: Path) -> list[Case]:
    """The cases in file order, without messages."""
    cases: dict[str, tuple[int, Case]] = {}
    optional = (*_ID_FIELDS, *_EXPECTED_FIELDS, "ordered", "choices")
    for row in read_rows(path, PROMPT_FIELDS, optional, bare_text=True):
        case = _case(row)
        if case.id in cases:
            what = f"the id '{case.id}'" if row.label(*_ID_FIELDS) else "this prompt"
            raise row.error(f"{what} is also on line {cases[case.id][0]}. Give each its own id.")
        if len(cases) == MAX_CASES:
            raise row.error(f"a run takes at most {MAX_CASES:,} cases. Split the file.")
        cases[case.id] = row.line, case
    if not cases:
        raise DriftlabError(f"{path} holds no cases. Add one with a 'prompt'.")
    return [case for _, case in cases.values()]


def _case(row: Row) -> Case:
    name, value = row.find(PROMPT_FIELDS)
    if isinstance(value, dict | list):
        raise row.error(f"'{name}' must be text. Put it in quotes.")
    prompt = row.text(*PROMPT_FIELDS)
    if prompt is None:
        raise row.error("the case has no 'prompt'. Add one, or remove the row.")
    details: dict[str, Any] = {}
    if isinstance(choices := row.find(["choices"])[1], list):
        details["choices"] = plain(choices)
    if (ordered := row.label("ordered")) is not None:
        if ordered.lower() not in _SWITCH:
            raise row.error(f"'ordered' is {ordered!r}. Write true or false.")
        details["ordered"] = _SWITCH[ordered.lower()]
    case_id = row.label(*_ID_FIELDS) or default_case_id(prompt)
    return Case(case_id, prompt, expected=_expected(row), details=details)


def _expected(row: Row) -> Any:
    """Text, unless it has structure: so 5 in JSON and 5 in CSV are the same case."""
    value = row.find(_EXPECTED_FIELDS)[1]
    return plain(value) if isinstance(value, dict | list) else row.text(*_EXPECTED_FIELDS)
