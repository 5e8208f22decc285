"""Reads an envelope: a reply together with the fields around it.

A row of a log is an envelope, and so is an object that a function or service returns. The other
fields may report an error, truncation, a cache hit, token counts or tool calls.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from driftlab.core.cache_headers import reports_cache_hit
from driftlab.core.phrases import some_of
from driftlab.core.records import BLANK, CACHE_HIT, Exchange, Reply, Step, Usage
from driftlab.files.row import FieldSet, Row, as_text, field_key, outer_field
from driftlab.protocols.autodetect import read_any_response
from driftlab.protocols.messages import parse_if_structured
from driftlab.protocols.non_replies import (
    PRINTED_OBJECT,
    SERIALIZED_RESPONSE,
    is_placeholder,
    response_marker_field,
)
from driftlab.protocols.refusals import is_aborted, is_truncated, why_unusable
from driftlab.protocols.replies import why_empty
from driftlab.protocols.reply_parts import fields_of
from driftlab.protocols.separate_calls import (
    calls_in_row,
    earlier_steps_in_row,
    fail_if_arguments_masked,
    with_calls,
    with_earlier_calls,
)
from driftlab.protocols.tool_calls import merge_calls
from driftlab.protocols.trial_steps import (
    TrialSteps,
    failed_trial,
    last_reply,
    last_text,
    with_last_reply,
)
from driftlab.protocols.vendor_fields import RESPONSES_API_FIELDS, extra_response_fields

# "answer" is excluded: in many logs it holds the reference answer, which would always agree.
RESPONSE_FIELDS = (
    *("response", "output", "completion", "reply"),
    *("model_response", "model_output", "response_text", "output_text", "generated_text"),
)
_RESPONSE_OBJECT_TYPES = ("response", "chat.completion", "text_completion")

# `returned_errors` extends these three for functions and services.
ERROR_FIELDS = ("error", "error_message", "exception")
FAILED_STATUSES = frozenset({"failed", "failure", "error", "timeout"})
NO_ERROR_VALUES = frozenset({"false", "0", "none", "null", "nan"})

_NO_ERROR_CELLS = NO_ERROR_VALUES | {"na", "n/a", "no", "-", "{}", "[]", "0.0", "0,0"}
_TRUE_VALUES = frozenset({"true", "yes", "1", "1.0"})
_STATUS_FIELDS = ("status", "status_code")
FINISH_FIELDS = ("finish_reason", "stop_reason", "done_reason")
_FINGERPRINT_FIELDS = ("system_fingerprint", "fingerprint")
_CACHE_FIELDS = ("cached", "cache_hit", "from_cache", "is_cached")
_INPUT_TOKENS = ("input_tokens", "prompt_tokens", "usage.input_tokens", "usage.prompt_tokens")
_OUTPUT_TOKENS = (
    "output_tokens",
    "completion_tokens",
    "usage.output_tokens",
    "usage.completion_tokens",
)
# The top-level fields that this module reads as metadata about the reply.
METADATA_FIELDS = (
    *(*ERROR_FIELDS, *_STATUS_FIELDS, *FINISH_FIELDS, *_FINGERPRINT_FIELDS, *_CACHE_FIELDS),
    *map(outer_field, (*_INPUT_TOKENS, *_OUTPUT_TOKENS)),
    *("done", "truncated", "empty_reason", "served_model", "upstream"),
    *("id", "response_id", "created", "response_created"),
)
_FLAG_KEYS = frozenset(
    map(field_key, (*ERROR_FIELDS, *_STATUS_FIELDS, "done", "cached", "truncated"))
)
_METADATA_OBJECT_KEYS = tuple(
    map(field_key, ("metadata", "meta", "response_metadata", "hidden_params"))
)
# A table may flatten such an object into columns, as in `metadata.cache_hit`.
_CACHE_COLUMNS = tuple(
    prefix + name for prefix in ("", *_METADATA_OBJECT_KEYS) for name in _CACHE_FIELDS
)


def read_envelope(
    row: FieldSet,
    response_fields: Sequence[str],
    texts: dict[str, str],
    prompt_fields: Sequence[str] = (),
    already_read: list[TrialSteps] | None = None,
) -> list[TrialSteps]:
    """Return the envelope's trial, or one trial per sample if it holds several.

    `texts` interns reply texts to save memory. `already_read`, if given, is used instead of parsing
    the reply field.
    """
    enclosing = _enclosing_objects(row, response_fields)
    if why := next(filter(None, map(_failure_reason, enclosing)), None):
        return [failed_trial(why)]
    name, value = row.find(response_fields)
    if row.fields.get("object") in _RESPONSE_OBJECT_TYPES and name in (None, "output"):
        # The row is itself a response. Drop the columns that the log added to it.
        whole = row.as_written()
        columns = {
            *extra_response_fields(whole, *RESPONSES_API_FIELDS),
            "tool_calls",
            "function_call",
        }
        name, value = "output", {key: whole[key] for key in whole if key not in columns}
    if name is None:
        raise row.error(
            f"the row has no '{response_fields[0]}', only {some_of(row.names, 12)}. "
            "If another field holds the reply, name it with --response-field."
        )
    _require_one_reply_field(row, name, value, response_fields)
    samples = value if holds_samples(value) else [value]
    calls = merge_calls(map(calls_in_row, enclosing))
    trials = already_read or [
        each
        for sample in samples
        for each in _read_reply_field(row, name, sample, acted=bool(calls))
    ]
    for holder in enclosing:
        for before in earlier_steps_in_row(holder, name, prompt_fields):
            trials = with_earlier_calls(trials, before)
    return [
        failed_trial(f"The log holds the placeholder {text!r} in place of the reply.")
        if is_placeholder(text := last_text(steps))
        else fail_if_arguments_masked((_with_row_metadata(steps, enclosing, texts), why))
        for steps, why in with_calls(trials, calls)
    ]


def _require_one_reply_field(
    row: FieldSet, name: str, value: Any, response_fields: Sequence[str]
) -> None:
    """Raise if two possible reply columns differ: one may be a reference, which never drifts."""

    def texts(name: str, value: Any) -> list[str]:
        return [
            last_text(steps).strip() for steps, _ in _read_reply_field(row, name, value, acted=True)
        ]

    others = (f for f in response_fields if f != name and field_key(f) in row.fields)
    for other in others if row.fields.get("object") not in _RESPONSE_OBJECT_TYPES else ():
        if row.text(other) and texts(other, row.find([other])[1]) != texts(name, value):
            raise row.error(
                f"'{name}' and '{other}' could each be the reply, and they differ. "
                f"Choose one, as in --response-field {other}."
            )


def is_marked_cached(row: FieldSet, response_fields: Sequence[str]) -> bool:
    """Whether a cache flag is set next to the reply, inside it, or in either one's metadata."""
    reply = row.find(response_fields)[1]
    inside = [row.nested(reply)] if isinstance(reply, dict) else []
    holders = [*_enclosing_objects(row, response_fields), *inside]
    holders += [
        row.nested(fields_of(parse_if_structured(holder.fields[key])))
        for holder in holders
        for key in _METADATA_OBJECT_KEYS
        if key in holder.fields
    ]
    return any(_is_true(holder, *_CACHE_COLUMNS) for holder in holders)


def holds_samples(value: Any) -> bool:
    """Whether a reply field is a list of texts, one for each sample."""
    return bool(value) and type(value) is list and all(isinstance(v, str | None) for v in value)


def _enclosing_objects(row: FieldSet, response_fields: Sequence[str]) -> list[FieldSet]:
    """Return the row and each object on the path to a nested reply, as sets of sibling fields."""
    found, path = [row], response_fields[0].split(".")
    if (key := field_key(response_fields[0])) in _FLAG_KEYS:  # the reply field is never a flag
        found = [replace(row, fields={k: v for k, v in row.fields.items() if k != key})]
    for depth in range(1, len(path)):
        name = ".".join(path[:depth])
        columns = {  # a table may flatten the object into dotted columns
            column.removeprefix(f"{name}."): value
            for column, value in row.as_written().items()
            if column.startswith(f"{name}.")
        }
        fields = fields_of(parse_if_structured(row.find([name])[1])) | columns
        siblings = {k: v for k, v in fields.items() if field_key(k) != field_key(path[depth])}
        found.append(row.nested(siblings))
    return found


def _status(row: FieldSet) -> str:
    return (row.label(*_STATUS_FIELDS) or "").lower().removesuffix(".0")


def _failure_reason(row: FieldSet) -> str | None:
    status = _status(row)
    for error in (row.label(key) for key in map(field_key, ERROR_FIELDS) if key in row.fields):
        if error and error.lower() not in _NO_ERROR_CELLS:
            return error
    if status in FAILED_STATUSES or (len(status) == 3 and status.isdecimal() and status >= "400"):
        return f"The log gives the status '{status}'."
    if (row.label("done") or "").lower() == "false" and row.label("model", "created_at"):
        return "The log has `done: false`, so Ollama had not finished the reply."
    finish = _finish_reason(row)
    return f"The log gives the finish reason '{finish}'." if is_aborted(finish) else None


def _read_reply_field(row: FieldSet, name: str, value: Any, *, acted: bool) -> list[TrialSteps]:
    """Parse the reply field `name`. With `acted` (the row has tool calls), it may be null."""
    value = None if value != value or value == [] else value  # pandas writes a missing value as NaN
    value = _decoded_once(value) if isinstance(row, Row) else value
    is_text = isinstance(value, str)
    whole = parse_if_structured(value) if is_text and SERIALIZED_RESPONSE.match(value) else value
    if found := read_any_response(whole):
        return found
    if marker := response_marker_field(whole, from_text=is_text):
        inside = f", with the fields {some_of(whole, 12)}" if isinstance(whole, dict) else ""
        raise row.error(
            f"'{name}' holds a record of a call, as its '{marker}' shows, in a shape that driftlab "
            f"does not know{inside}. Name the reply inside it, as in --response-field {name}.text."
        )
    if is_text and PRINTED_OBJECT.match(value):
        raise row.error(
            f"'{name}' holds a printed Python object, {value[:30]!r}…, and not a reply. "
            "Log its text, or its model_dump_json()."
        )
    if isinstance(value, dict) and value.keys() & {"content", "text"} and not _has_content(value):
        value = ""
    if value is None and not acted:
        return [failed_trial("The log holds no response.")]
    text = "" if value is None else as_text(value)
    return [((Exchange(Reply(text, why_empty(text))),), None)]


def _decoded_once(value: Any) -> Any:
    """Undo an export that JSON-encoded a response which was JSON text already."""
    if isinstance(value, str) and value.startswith(('"{', '"[')):
        with suppress(ValueError):
            if SERIALIZED_RESPONSE.match(inner := json.loads(value)):
                return inner
    return value


def _has_content(message: dict[str, Any]) -> bool:
    """Whether the message has any non-blank field other than `type` and `role`."""
    values = (value for key, value in message.items() if key not in ("type", "role"))
    return any(v.strip() if isinstance(v, str) else v not in (None, [], {}) for v in values)


def _with_row_metadata(
    steps: tuple[Step, ...], enclosing: Sequence[FieldSet], texts: dict[str, str]
) -> tuple[Step, ...]:
    """Fill in the last reply's metadata from the row, where the response itself lacks it."""
    if (reply := last_reply(steps)) is None:
        return steps
    row, statuses = enclosing[0], list(map(_status, enclosing))
    finish_reason = reply.finish_reason or next(filter(None, map(_finish_reason, enclosing)), None)
    only_tool_calls = reply.actions and reply.empty_reason == BLANK
    empty_reason = why_unusable(finish_reason) or (None if only_tool_calls else reply.empty_reason)
    if not empty_reason and statuses[0] == "empty":
        empty_reason = row.label("empty_reason") or "refused or blocked"
    usage = Usage(_token_count(row, _INPUT_TOKENS), _token_count(row, _OUTPUT_TOKENS))
    marked_truncated = "incomplete" in statuses or any(
        _is_true(each, "truncated") for each in enclosing
    )
    reply = Reply(
        texts.setdefault(reply.text, reply.text),
        empty_reason,
        served_model=reply.served_model or row.label("served_model"),
        fingerprint=reply.fingerprint or row.label(*_FINGERPRINT_FIELDS),
        upstream=reply.upstream or row.label("upstream"),
        response_id=reply.response_id or row.label("response_id") or _completion_id(row),
        created=reply.created or row.label("response_created", "created"),
        finish_reason=finish_reason,
        truncated=reply.truncated or is_truncated(finish_reason) or marked_truncated,
        usage=reply.usage or (None if usage == Usage(None, None) else usage),
        notices=(CACHE_HIT,) if _records_cache_hit(row) else (),
        actions=reply.actions,
    )
    return with_last_reply(steps, reply)


def _finish_reason(row: FieldSet) -> str | None:
    """Return the finish reason without any enum prefix, as in "FinishReason.MAX_TOKENS"."""
    found = row.label(*FINISH_FIELDS)
    return found and found.rpartition(".")[2]


def _completion_id(row: FieldSet) -> str | None:
    """Return the row's `id` only if it looks like a response id, since it may be a case's."""
    found = str(row.fields.get("id")).strip()
    return found if found.startswith(("chatcmpl-", "cmpl-", "msg_", "resp_")) else None


def _is_true(row: FieldSet, *names: str) -> bool:
    present = (name for name in names if field_key(name) in row.fields)
    return any((row.label(name) or "").lower() in _TRUE_VALUES for name in present)


def _records_cache_hit(row: FieldSet) -> bool:
    """Whether a row of driftlab's own trace records a cache hit, in its headers or notices."""
    attempts, notices = row.fields.get("attempts"), row.fields.get("notices")
    last = attempts[-1] if isinstance(attempts, list) and attempts else None
    headers = last.get("headers") if isinstance(last, dict) else None
    return (isinstance(headers, dict) and reports_cache_hit(headers)) or (
        isinstance(notices, list) and CACHE_HIT in notices
    )


def _token_count(row: FieldSet, names: Sequence[str]) -> int | None:
    digits = (row.label(*names) or "").removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 16 else None
