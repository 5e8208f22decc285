"""Looks up a case's values by name, for a function's arguments or a service's placeholders."""

from collections.abc import Iterable
from typing import Any

from driftlab.core.errors import DriftlabError
from driftlab.core.records import Case, as_openai_message
from driftlab.files.case_messages import message_text
from driftlab.files.cases import PROMPT_FIELDS, Columns

# Every case has these, whatever its columns.
_BUILT_IN = (*PROMPT_FIELDS, "messages", "system", "id", "case_id")


def columns_for(needed: Iterable[str], optional: Iterable[str] = ()) -> Columns:
    needed = tuple(needed)
    may_be_columns = (*(name for name in needed if name in _BUILT_IN), *optional)
    # The first name for the prompt gets it with the task's instructions, and not the bare cell.
    from_messages = (
        "prompt",
        "messages",
        next((name for name in may_be_columns if name in PROMPT_FIELDS), ""),
    )
    return Columns(
        inputs=tuple(name for name in needed if name not in _BUILT_IN),
        optional=tuple(name for name in may_be_columns if name not in from_messages),
    )


def has_value(case: Case, name: str) -> bool:
    if name == "system" and name not in case.fields:
        return bool(value_of(case, name))
    return name in case.fields or name in _BUILT_IN


def value_of(case: Case, name: str) -> Any:
    if name in case.fields and name not in ("prompt", "messages"):
        return case.fields[name]
    if name == "messages":
        return list(map(as_openai_message, case.messages))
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
