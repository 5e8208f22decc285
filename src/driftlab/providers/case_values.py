"""The values of a case that a function takes as arguments, and a service as placeholders."""

from collections.abc import Iterable
from typing import Any

from driftlab.core.errors import DriftlabError
from driftlab.core.records import Case, as_sent
from driftlab.files.case_messages import message_text
from driftlab.files.cases import PROMPT_FIELDS, Columns

# Every case has these, whatever its columns.
_BUILT_IN = (*PROMPT_FIELDS, "messages", "system", "id", "case_id")


def columns_for(needed: Iterable[str], optional: Iterable[str] = ()) -> Columns:
    needed = tuple(needed)
    either = (*(name for name in needed if name in _BUILT_IN), *optional)
    # The first name for the prompt gets it as the task framed it, and not the bare cell.
    framed = ("prompt", "messages", next((name for name in either if name in PROMPT_FIELDS), ""))
    return Columns(
        inputs=tuple(name for name in needed if name not in _BUILT_IN),
        optional=tuple(name for name in either if name not in framed),
    )


def has_value(case: Case, name: str) -> bool:
    if name == "system" and name not in case.fields:
        return bool(value_of(case, name))
    return name in case.fields or name in _BUILT_IN


def value_of(case: Case, name: str) -> Any:
    if name in case.fields and name not in ("prompt", "messages"):
        return case.fields[name]
    if name == "messages":
        return list(map(as_sent, case.messages))
    if name in ("id", "case_id"):
        return case.id
    role = "system" if name == "system" else "user"
    return next((message_text(m) for m in reversed(case.messages) if m.role == role), "")


def refuse_turns(case: Case, subject_kind: str) -> None:
    if case.turns:
        raise DriftlabError(
            f"Case {case.id} has `turns`, which only a model can be sent. Give your "
            f"{subject_kind} a history as `messages`, or hold the conversation inside it."
        )
