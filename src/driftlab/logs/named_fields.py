"""The log fields that the user names on the command line, and how each is read."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from unicodedata import normalize

from driftlab.core.records import ORIGINAL, Form
from driftlab.files.json_rows import with_plain_floats
from driftlab.files.row import Row, field_key

NOT_SET = frozenset({"nan", "na", "n/a", "none", "null", "default", "provider default"})
_RIGHT = frozenset({"true", "yes", "1", "1.0", "1,0", "correct", "right", "pass", "passed"})
_WRONG = frozenset({"false", "no", "0", "0.0", "0,0", "incorrect", "wrong", "fail", "failed"})


class LogFields(NamedTuple):
    """The user's names for a log's fields. Each is set by the option `--<name>-field`."""

    prompt: str | None = None
    response: str | None = None
    case: str | None = None
    expected: str | None = None
    correct: str | None = None
    perturbation: str | None = None

    def case_id(self, row: Row) -> str | None:
        found = row.label(self.case or "case_id")
        if self.case and not found:
            raise row.error(f"the row has no '{self.case}'. Fill it in, or check --case-field.")
        return found

    def form(self, row: Row, case_id: str | None) -> Form | None:
        """Return the row's form. Which form is the reference is settled once all rows are read."""
        if not self.perturbation:
            return None
        if not case_id:
            raise row.error("--perturbation-field needs to know each row's case. Add --case-field.")
        name = row.label(self.perturbation) or ORIGINAL
        return Form(case_id, name, name, column=self.perturbation)

    def expected_answer(self, row: Row, response_fields: Sequence[str]) -> Any:
        if not (name := self.expected):
            return None
        if field_key(name) == field_key(row.find(response_fields)[0] or ""):
            raise row.error(f"'{name}' is read as the reply too. Give --response-field.")
        if isinstance(value := row.find([name])[1], dict | list):
            return with_plain_floats(value)
        text = row.label(name) if value == value else None  # pandas writes NaN if missing
        return text and normalize("NFC", text)

    def grade(self, row: Row) -> bool | None:
        if not (name := self.correct) or (grade := (row.label(name) or "nan").lower()) in NOT_SET:
            return None
        if grade not in _RIGHT | _WRONG:
            raise row.error(
                f"'{name}' is {grade!r}. --correct-field takes true or false, or 1 or 0."
            )
        return grade in _RIGHT
