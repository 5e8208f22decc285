"""Looks up a case's values by name, for a function's arguments or a service's placeholders."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from driftlab.core.blanks import LATER_TURNS, TRIAL_ID, file_blank
from driftlab.core.errors import DriftlabError
from driftlab.core.records import Case, Message, WireRequest, as_openai_message
from driftlab.files.case_messages import message_text
from driftlab.files.cases import PROMPT_FIELDS, Columns
from driftlab.files.row import as_text
from driftlab.protocols.follow_ups import has_later_turns
from driftlab.protocols.request_labels import strings_in

# Every case has these, whatever its columns.
_BUILT_IN = (*PROMPT_FIELDS, "messages", "system", "id", "case_id", "trial_id")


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
    if name in case.files:
        return file_blank(case.files[name].hash)
    if name in case.fields and name not in ("prompt", "messages"):
        return case.fields[name]
    if name == "messages":
        return list(map(as_openai_message, case.messages))
    if name in ("id", "case_id"):
        return case.form.original if case.form else case.id
    if name == "trial_id":
        return TRIAL_ID
    role = "system" if name == "system" else "user"
    return next((message_text(m) for m in reversed(case.messages) if m.role == role), "")


def with_follow_up(case: Case, build: Callable[[Case], WireRequest], kind: str) -> WireRequest:
    """Build the request of a function or service, and that of any later turn."""
    request = build(case)
    if not case.turns:
        return request
    later = Message("user", LATER_TURNS)
    fields = {k: LATER_TURNS if k in PROMPT_FIELDS else v for k, v in case.fields.items()}
    follow_up = build(replace(case, messages=(*case.messages, later), fields=fields))
    texts = [*strings_in(json.loads(follow_up.body)), *follow_up.slots.values()]
    if any(as_text(as_openai_message(later)) in text for text in texts):
        raise DriftlabError(
            f"Case {case.id} has `turns`, so `{{{{messages}}}}` must be a whole value of "
            "provider.body, and not part of a text."
        )
    has_history = has_later_turns(json.loads(follow_up.body))
    if not (
        has_history or all(any(blank in t for t in texts) for blank in (TRIAL_ID, LATER_TURNS))
    ):
        raise DriftlabError(
            f"Case {case.id} has `turns`, and your {kind} could not tell which conversation a turn "
            "belongs to. Have it take `messages`, or take `trial_id` beside the prompt."
        )
    return replace(request, follow_up=follow_up)
