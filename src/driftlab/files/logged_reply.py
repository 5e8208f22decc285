"""Reads the reply, or the failure, that one row of an outside log records."""

from collections.abc import Sequence
from typing import Any

from driftlab.cache_headers import reports_cache_hit
from driftlab.files.row import Row, as_text
from driftlab.records import CACHE_HIT, Reply, Usage
from driftlab.replies import why_empty

# "answer" is not among them: in many logs it is the reference, which always agrees with itself.
RESPONSE_FIELDS = (
    *("response", "output", "completion", "reply"),
    *("model_response", "model_output", "response_text", "output_text", "generated_text"),
)
_FAILED = frozenset({"failed", "failure", "error", "timeout"})
_NO_ERROR = frozenset({"false", "0", "none", "null", "nan", "na", "n/a", "no", "-", "{}", "[]"})
_CUT_SHORT = frozenset({"length", "max_tokens", "max_output_tokens"})
_BLOCKED = frozenset({"content_filter", "refusal", "safety"})
_INPUT_TOKENS = ("input_tokens", "prompt_tokens", "usage.input_tokens", "usage.prompt_tokens")
_OUTPUT_TOKENS = tuple(
    name.replace("input", "output").replace("prompt", "completion") for name in _INPUT_TOKENS
)


def logged_reply(
    row: Row, response_fields: Sequence[str], texts: dict[str, str]
) -> tuple[Reply | None, str | None]:
    """The reply, or the reason why there is none. `texts` lets equal replies share memory."""
    status = (row.label("status") or "").lower()
    error = row.label("error")
    if error and error.lower() not in _NO_ERROR:
        return None, error
    if status in _FAILED or (len(status) == 3 and status.isdecimal() and status >= "400"):
        return None, f"The log gives the status '{status}'."
    name, value = row.find(response_fields)
    if name is None:
        raise row.error(
            f"the row has no '{response_fields[0]}', only {', '.join(list(row.fields)[:12])}. "
            "If another field holds the reply, name it with --response-field."
        )
    if isinstance(value, dict) and (isinstance(value.get("choices"), list) or value.get("error")):
        row, value = _chat_completion(row, value)
    if value is None or value != value:  # pandas writes a missing value as NaN
        return None, row.label("error") or "The log holds no response."

    text = as_text(value)
    finish_reason = row.label("finish_reason", "stop_reason", "done_reason")
    ending = (finish_reason or "").lower()
    empty_reason = why_empty(text)
    if not empty_reason and (status == "empty" or ending in _BLOCKED):
        empty_reason = row.label("empty_reason") or "refused or blocked"
    usage = Usage(_count(row, _INPUT_TOKENS), _count(row, _OUTPUT_TOKENS))
    reply = Reply(
        texts.setdefault(text, text),
        empty_reason,
        served_model=row.label("served_model"),
        fingerprint=row.label("system_fingerprint", "fingerprint"),
        upstream=row.label("upstream"),
        response_id=row.label("response_id") or _completion_id(row),
        created=row.label("response_created", "created"),
        finish_reason=finish_reason,
        truncated=ending in _CUT_SHORT or (row.label("truncated") or "").lower() == "true",
        usage=None if usage == Usage(None, None) else usage,
        notices=(CACHE_HIT,) if _came_from_a_cache(row) else (),
    )
    return reply, None


def _completion_id(row: Row) -> str | None:
    """A bare `id` is as often the case's or the row's, so it must look like a response's."""
    found = row.label("id")
    return found if found and found.startswith(("chatcmpl-", "cmpl-", "msg_", "resp_")) else None


def _came_from_a_cache(row: Row) -> bool:
    attempts, notices = row.fields.get("attempts"), row.fields.get("notices")
    last = attempts[-1] if isinstance(attempts, list) and attempts else None
    headers = last.get("headers") if isinstance(last, dict) else None
    return (
        (row.label("cached", "cache_hit") or "").lower() in ("true", "1", "yes")
        or (isinstance(headers, dict) and reports_cache_hit(headers))
        or (isinstance(notices, list) and CACHE_HIT in notices)
    )


def _chat_completion(row: Row, body: dict[str, Any]) -> tuple[Row, Any]:
    """A whole OpenAI-style response in place of its text."""
    inner = Row.of(row.path, row.line, body.items())
    if "choices" in body and not inner.find(["choices.0.message", "choices.0.text"])[0]:
        return row, body  # the reply itself is JSON with a "choices" field
    facts = {
        "response_id": inner.label("id"),
        "served_model": inner.label("model"),
        "finish_reason": inner.label("choices.0.finish_reason"),
        **{name: body.get(name) for name in ("system_fingerprint", "created", "usage", "error")},
    }
    known = Row.of(row.path, row.line, [pair for pair in facts.items() if pair[1] is not None])
    text = inner.find(["choices.0.message.content", "choices.0.text"])[1]
    return Row(row.path, row.line, {**row.fields, **known.fields}), text


def _count(row: Row, names: Sequence[str]) -> int | None:
    digits = (row.label(*names) or "").removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 16 else None
