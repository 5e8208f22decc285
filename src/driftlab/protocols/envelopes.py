"""Reads a reply together with the fields around it, which may mark an error, a cut or tool calls.

A row of a log is such an envelope, and so is an object that a function or service returns.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from driftlab.core.cache_headers import reports_cache_hit
from driftlab.core.phrases import some_of
from driftlab.core.records import BLANK, CACHE_HIT, Exchange, Reply, Step, Usage
from driftlab.files.row import FieldSet, as_text, field_key
from driftlab.protocols.messages import parse_if_structured
from driftlab.protocols.placeholders import (
    HELD_AS_TEXT,
    PRINTED_OBJECT,
    envelope_sign,
    is_placeholder,
)
from driftlab.protocols.refusals import is_broken_off, is_cut, why_stopped
from driftlab.protocols.replies import why_empty
from driftlab.protocols.reply_parts import fields_of
from driftlab.protocols.responses import TrialSteps, failed_trial, read_any_response
from driftlab.protocols.separate_calls import (
    calls_beside,
    fail_if_arguments_masked,
    steps_beside,
    with_calls,
    with_earlier_calls,
)
from driftlab.protocols.tool_calls import merge_calls
from driftlab.protocols.vendor_fields import OF_THE_RESPONSES_API, added_to_response

# "answer" is not among them: in many logs it is the reference, which always agrees with itself.
RESPONSE_FIELDS = (
    *("response", "output", "completion", "reply"),
    *("model_response", "model_output", "response_text", "output_text", "generated_text"),
)
_WHOLE_RESPONSES = ("response", "chat.completion", "text_completion")
_FAILED = frozenset({"failed", "failure", "error", "timeout"})
_NO_ERROR = frozenset({"false", "0", "none", "null", "nan", "na", "n/a", "no", "-", "{}", "[]"})
_ERRORS = ("error", "errormessage", "exception")
_MARKS = (*_ERRORS, "status", "statuscode", "done", "cached", "truncated")
_YES = frozenset({"true", "yes", "1", "1.0"})
_METADATA = ("metadata", "meta", "responsemetadata", "hiddenparams")  # as `field_key` has them
# A table has a column such as `metadata.cache_hit` in place of the object.
_CACHED = tuple(
    holder + name
    for holder in ("", *_METADATA)
    for name in ("cached", "cache_hit", "from_cache", "is_cached")
)
_INPUT_TOKENS = ("input_tokens", "prompt_tokens", "usage.input_tokens", "usage.prompt_tokens")
_OUTPUT_TOKENS = tuple(
    name.replace("input", "output").replace("prompt", "completion") for name in _INPUT_TOKENS
)


def read_envelope(
    row: FieldSet,
    response_fields: Sequence[str],
    texts: dict[str, str],
    prompt_fields: Sequence[str] = (),
    already_read: list[TrialSteps] | None = None,
) -> list[TrialSteps]:
    """The envelope's trial, or one for each sample if it holds several.

    `texts` lets equal replies share memory. `already_read` stands for its reply field.
    """
    around = _around(row, response_fields)
    if why := next(filter(None, map(_failure, around)), None):
        return [failed_trial(why)]
    name, value = row.find(response_fields)
    if row.fields.get("object") in _WHOLE_RESPONSES and name in (None, "output"):
        # Its other fields are the log's columns, and no part of the reply.
        columns = added_to_response(whole := row.as_written(), *OF_THE_RESPONSES_API).keys() | {
            "tool_calls",
            "function_call",
        }
        name, value = "output", {key: whole[key] for key in whole if key not in columns}
    if name is None:
        raise row.error(
            f"the row has no '{response_fields[0]}', only {some_of(row.names, 12)}. "
            "If another field holds the reply, name it with --response-field."
        )
    _require_one_reading(row, name, value, response_fields)
    samples = value if holds_samples(value) else [value]
    calls = merge_calls(map(calls_beside, around))
    logged = already_read or [
        each for sample in samples for each in _replies(row, name, sample, acted=bool(calls))
    ]
    for holder in around:
        for before in steps_beside(holder, name, prompt_fields):
            logged = with_earlier_calls(logged, before)
    return [
        failed_trial(f"The log holds the placeholder {said!r} in place of the reply.")
        if is_placeholder(said := last_text(steps))
        else fail_if_arguments_masked((_with_row(steps, around, texts), why))
        for steps, why in with_calls(logged, calls)
    ]


def _require_one_reading(
    row: FieldSet, name: str, value: Any, response_fields: Sequence[str]
) -> None:
    """Of two columns that may hold the reply, one may be a reference, which never drifts."""

    def said(name: str, value: Any) -> list[str]:
        return [last_text(steps).strip() for steps, _ in _replies(row, name, value, acted=True)]

    others = (f for f in response_fields if f != name and field_key(f) in row.fields)
    for other in others if row.fields.get("object") not in _WHOLE_RESPONSES else ():
        if row.text(other) and said(other, row.find([other])[1]) != said(name, value):
            raise row.error(
                f"'{name}' and '{other}' could each be the reply, and they differ. "
                f"Choose one, as in --response-field {other}."
            )


def is_marked_cached(row: FieldSet, response_fields: Sequence[str]) -> bool:
    """Beside the reply, in it, or in the metadata of either."""
    reply = row.find(response_fields)[1]
    inside = [row.nested(reply)] if isinstance(reply, dict) else []
    holders = [*_around(row, response_fields), *inside]
    holders += [
        row.nested(fields_of(parse_if_structured(holder.fields[key])))
        for holder in holders
        for key in _METADATA
        if key in holder.fields
    ]
    return any(_says_yes(holder, *_CACHED) for holder in holders)


def holds_samples(value: Any) -> bool:
    """Whether a reply field is a list of texts, one for each sample."""
    return bool(value) and type(value) is list and all(isinstance(v, str | None) for v in value)


def last_text(steps: Sequence[Step]) -> str:
    replies = (step.reply for step in reversed(steps) if isinstance(step, Exchange))
    return reply.text if (reply := next(replies)) else ""


def _around(row: FieldSet, response_fields: Sequence[str]) -> list[FieldSet]:
    """The row, and each object on the way to a nested reply, without the reply."""
    found, path = [row], response_fields[0].split(".")
    if (key := field_key(response_fields[0])) in _MARKS:  # the user named it, so it is no mark
        found = [replace(row, fields={k: v for k, v in row.fields.items() if k != key})]
    for depth in range(1, len(path)):
        name = ".".join(path[:depth])
        columns = {  # a table may have one for each nested field
            column.removeprefix(f"{name}."): value
            for column, value in row.as_written().items()
            if column.startswith(f"{name}.")
        }
        fields = fields_of(parse_if_structured(row.find([name])[1])) | columns
        beside = {k: v for k, v in fields.items() if field_key(k) != field_key(path[depth])}
        found.append(row.nested(beside))
    return found


def _status(row: FieldSet) -> str:
    return (row.label("status", "status_code") or "").lower().removesuffix(".0")


def _failure(row: FieldSet) -> str | None:
    status = _status(row)
    for error in (row.label(key) for key in _ERRORS if key in row.fields):
        if error and error.lower() not in _NO_ERROR:
            return error
    if status in _FAILED or (len(status) == 3 and status.isdecimal() and status >= "400"):
        return f"The log gives the status '{status}'."
    if (row.label("done") or "").lower() == "false" and row.label("model", "created_at"):
        return "The log has `done: false`, so Ollama had not finished the reply."
    finish = _finish_reason(row)
    return f"The log gives the finish reason '{finish}'." if is_broken_off(finish) else None


def _replies(row: FieldSet, name: str, value: Any, *, acted: bool) -> list[TrialSteps]:
    value = None if value != value or value == [] else value  # pandas writes a missing one as NaN
    is_text = isinstance(value, str)
    whole = parse_if_structured(value) if is_text and HELD_AS_TEXT.match(value) else value
    if found := read_any_response(whole):
        return found
    if sign := envelope_sign(whole, from_text=is_text):
        inside = f", with the fields {some_of(whole, 12)}" if isinstance(whole, dict) else ""
        raise row.error(
            f"'{name}' holds a record of a call, as its '{sign}' shows, in a shape that driftlab "
            f"does not know{inside}. Name the reply inside it, as in --response-field {name}.text."
        )
    if is_text and PRINTED_OBJECT.match(value):
        raise row.error(
            f"'{name}' holds a printed Python object, {value[:30]!r}…, and not a reply. "
            "Log its text, or its model_dump_json()."
        )
    if isinstance(value, dict) and value.keys() & {"content", "text"} and not _says_more(value):
        value = ""
    if value is None and not acted:
        return [failed_trial("The log holds no response.")]
    text = "" if value is None else as_text(value)
    return [((Exchange(Reply(text, why_empty(text))),), None)]


def _says_more(message: dict[str, Any]) -> bool:
    """Whether it holds anything but blanks, and the name of its own kind."""
    values = (value for key, value in message.items() if key not in ("type", "role"))
    return any(v.strip() if isinstance(v, str) else v not in (None, [], {}) for v in values)


def _with_row(
    steps: tuple[Step, ...], around: Sequence[FieldSet], texts: dict[str, str]
) -> tuple[Step, ...]:
    """The last reply, with what its row adds to what the response itself says."""
    at, last = [(i, step) for i, step in enumerate(steps) if isinstance(step, Exchange)][-1]
    if (reply := last.reply) is None:
        return steps
    row, statuses = around[0], list(map(_status, around))
    finish_reason = reply.finish_reason or next(filter(None, map(_finish_reason, around)), None)
    only_acted = reply.actions and reply.empty_reason == BLANK
    empty_reason = why_stopped(finish_reason) or (None if only_acted else reply.empty_reason)
    if not empty_reason and statuses[0] == "empty":
        empty_reason = row.label("empty_reason") or "refused or blocked"
    usage = Usage(_count(row, _INPUT_TOKENS), _count(row, _OUTPUT_TOKENS))
    marked_cut = "incomplete" in statuses or any(_says_yes(each, "truncated") for each in around)
    reply = Reply(
        texts.setdefault(reply.text, reply.text),
        empty_reason,
        served_model=reply.served_model or row.label("served_model"),
        fingerprint=reply.fingerprint or row.label("system_fingerprint", "fingerprint"),
        upstream=reply.upstream or row.label("upstream"),
        response_id=reply.response_id or row.label("response_id") or _completion_id(row),
        created=reply.created or row.label("response_created", "created"),
        finish_reason=finish_reason,
        truncated=reply.truncated or is_cut(finish_reason) or marked_cut,
        usage=reply.usage or (None if usage == Usage(None, None) else usage),
        notices=(CACHE_HIT,) if _came_from_a_cache(row) else (),
        actions=reply.actions,
    )
    return (*steps[:at], Exchange(reply), *steps[at + 1 :])


def _finish_reason(row: FieldSet) -> str | None:
    """Without the name of an enumeration before it, as in "FinishReason.MAX_TOKENS"."""
    found = row.label("finish_reason", "stop_reason", "done_reason")
    return found and found.rpartition(".")[2]


def _completion_id(row: FieldSet) -> str | None:
    """A bare `id` is as often the case's or the row's, so it must look like a response's."""
    found = str(row.fields.get("id")).strip()
    return found if found.startswith(("chatcmpl-", "cmpl-", "msg_", "resp_")) else None


def _says_yes(row: FieldSet, *names: str) -> bool:
    present = (name for name in names if field_key(name) in row.fields)
    return any((row.label(name) or "").lower() in _YES for name in present)


def _came_from_a_cache(row: FieldSet) -> bool:
    """The signs that driftlab's own trace keeps."""
    attempts, notices = row.fields.get("attempts"), row.fields.get("notices")
    last = attempts[-1] if isinstance(attempts, list) and attempts else None
    headers = last.get("headers") if isinstance(last, dict) else None
    return (isinstance(headers, dict) and reports_cache_hit(headers)) or (
        isinstance(notices, list) and CACHE_HIT in notices
    )


def _count(row: FieldSet, names: Sequence[str]) -> int | None:
    digits = (row.label(*names) or "").removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 16 else None
