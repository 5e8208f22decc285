"""Detects a function or service that returns normally but reports a failure in its result."""

from collections.abc import Iterator
from typing import Any

from driftlab.core.dotted_names import field_of
from driftlab.core.phrases import clipped
from driftlab.files.row import as_text, field_key
from driftlab.protocols.envelopes import (
    ERROR_FIELDS,
    FAILED_STATUSES,
    NO_ERROR_VALUES,
    RESPONSE_FIELDS,
)
from driftlab.protocols.messages import chat_messages
from driftlab.protocols.reply_parts import Fields, fields_of
from driftlab.protocols.returned_format import ReturnedFormat

_ERROR_KEYS = frozenset(
    map(
        field_key,
        (*ERROR_FIELDS, "errors", "err", "is_error", "error_msg", "error_code", "error_type"),
    )
)
_HISTORY_FIELDS = ("messages", "history", "chat_history")
_REPLY_FIELDS = (*RESPONSE_FIELDS, "answer", "result")
_NO_ERROR_VALUES = NO_ERROR_VALUES | {"", "ok"}
_FAILED_STATUSES = FAILED_STATUSES | {"fail"}


def why_failed(whole: Any, form: ReturnedFormat) -> str | None:
    """Describe the first error flag in the reply or in an object that encloses it, if any."""
    for fields in _objects_on_path(whole, form.reply_field):
        for name, value in fields.items():
            if not form.is_user_field(name) and _marks_an_error(field_key(name), value):
                return (
                    f"It returned {name}={clipped(as_text(value), 300)}, which marks an error. If "
                    "that is part of a sound reply, name it in task.decision_field or "
                    "task.ignore_fields."
                )
    return None


def lacks_new_reply(value: Any, form: ReturnedFormat) -> bool:
    """Whether `value` is a chat history that ends without a new reply from the assistant."""
    fields = fields_of(value)
    if any(field_key(name) in form.decision for name in fields) or any(
        map(fields.get, _REPLY_FIELDS)
    ):
        return False
    histories = (
        fields[name] for name in _HISTORY_FIELDS if name in fields and not form.is_user_field(name)
    )
    messages = chat_messages(next(histories, value))
    return messages is not None and messages[-1]["role"] not in ("assistant", "tool")


def _objects_on_path(value: Any, reply_field: str) -> Iterator[Fields]:
    is_flat = reply_field in fields_of(value)
    for step in [reply_field] if is_flat else filter(None, reply_field.split(".")):
        yield {name: each for name, each in fields_of(value).items() if name != step}
        value = field_of(value, step)
    yield fields_of(value)


def _marks_an_error(key: str, value: Any) -> bool:
    text = as_text(value).strip().lower()
    if key in _ERROR_KEYS:
        return bool(value) and text not in _NO_ERROR_VALUES
    if key in ("success", "ok"):
        return text in ("false", "0")
    is_http_error = len(text) == 3 and text.isdecimal() and "400" <= text < "600"
    if key == "code":  # a string such as "428" is more often a product or diagnosis code
        return is_http_error and (isinstance(value, int) or text >= "500")
    if key == "statuscode":
        return is_http_error
    return key == "status" and (is_http_error or text in _FAILED_STATUSES)
