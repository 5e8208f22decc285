"""Reads the reply, or the failure, that one row of an outside log records."""

import json
import re
from collections.abc import Sequence
from typing import Any

from driftlab.cache_headers import reports_cache_hit
from driftlab.files.logged_response import Logged, failed, logged_responses
from driftlab.files.row import Row, as_text
from driftlab.records import CACHE_HIT, Exchange, Reply, Step, Usage
from driftlab.replies import why_empty

# "answer" is not among them: in many logs it is the reference, which always agrees with itself.
RESPONSE_FIELDS = (
    *("response", "output", "completion", "reply"),
    *("model_response", "model_output", "response_text", "output_text", "generated_text"),
)
# A whole response or a list of messages that a CSV cell holds as text.
_ENVELOPE = re.compile(r'\s*[{\[].*?"(?:role"\s*:\s*"assistant|finish_reason|finishReason)"', re.S)
_FAILED = frozenset({"failed", "failure", "error", "timeout"})
_NO_ERROR = frozenset({"false", "0", "none", "null", "nan", "na", "n/a", "no", "-", "{}", "[]"})
_CUT_SHORT = frozenset({"length", "max_tokens", "max_output_tokens"})
_BLOCKED = frozenset({"content_filter", "refusal", "safety"})
_INPUT_TOKENS = ("input_tokens", "prompt_tokens", "usage.input_tokens", "usage.prompt_tokens")
_OUTPUT_TOKENS = tuple(
    name.replace("input", "output").replace("prompt", "completion") for name in _INPUT_TOKENS
)


def logged_trials(row: Row, response_fields: Sequence[str], texts: dict[str, str]) -> list[Logged]:
    """One, unless its response has several choices. `texts` lets equal replies share memory."""
    status = (row.label("status") or "").lower()
    error = row.label("error")
    if error and error.lower() not in _NO_ERROR:
        return [failed(error)]
    if status in _FAILED or (len(status) == 3 and status.isdecimal() and status >= "400"):
        return [failed(f"The log gives the status '{status}'.")]
    name, value = row.find(response_fields)
    if name is None:
        raise row.error(
            f"the row has no '{response_fields[0]}', only {', '.join(list(row.fields)[:12])}. "
            "If another field holds the reply, name it with --response-field."
        )
    value = None if value != value else value  # pandas writes a missing value as NaN
    if isinstance(value, str) and _ENVELOPE.match(value):
        found = logged_responses(_parsed(value))
    else:
        found = logged_responses(value)
    text = None if found or value is None else as_text(value)
    if not found and (calls := _tool_calls(row)):
        found = logged_responses({"role": "assistant", "content": text, "tool_calls": calls})
    if not found and text is None:
        return [failed("The log holds no response.")]
    if not found and text is not None:
        found = [((Exchange(Reply(text, why_empty(text))),), None)]
    return [(_with_row(steps, row, status, texts), why) for steps, why in found or ()]


def _with_row(
    steps: tuple[Step, ...], row: Row, status: str, texts: dict[str, str]
) -> tuple[Step, ...]:
    """The last reply, with what its row adds to what the response itself says."""
    at, last = [(i, step) for i, step in enumerate(steps) if isinstance(step, Exchange)][-1]
    if (reply := last.reply) is None:
        return steps
    finish_reason = reply.finish_reason or row.label("finish_reason", "stop_reason", "done_reason")
    ending, empty_reason = (finish_reason or "").lower(), reply.empty_reason
    if not empty_reason and (status == "empty" or ending in _BLOCKED):
        empty_reason = row.label("empty_reason") or "refused or blocked"
    elif empty_reason == "blank" and any(
        isinstance(step, Exchange) and step.reply and step.reply.actions for step in steps
    ):
        empty_reason = None  # it acted, and then had nothing to add
    usage = Usage(_count(row, _INPUT_TOKENS), _count(row, _OUTPUT_TOKENS))
    marked_cut = (row.label("truncated") or "").lower() == "true"
    reply = Reply(
        texts.setdefault(reply.text, reply.text),
        empty_reason,
        served_model=reply.served_model or row.label("served_model"),
        fingerprint=reply.fingerprint or row.label("system_fingerprint", "fingerprint"),
        upstream=reply.upstream or row.label("upstream"),
        response_id=reply.response_id or row.label("response_id") or _completion_id(row),
        created=reply.created or row.label("response_created", "created"),
        finish_reason=finish_reason,
        truncated=reply.truncated or ending in _CUT_SHORT or marked_cut,
        usage=reply.usage or (None if usage == Usage(None, None) else usage),
        notices=(CACHE_HIT,) if _came_from_a_cache(row) else (),
        actions=reply.actions,
    )
    return (*steps[:at], Exchange(reply), *steps[at + 1 :])


def _tool_calls(row: Row) -> list[Any]:
    """Beside the reply: in OpenAI's form, or as the pairs of our own trace."""
    name, calls = row.find(("tool_calls", "actions"))
    calls = _parsed(calls) if isinstance(calls, str) else calls
    if name == "tool_calls" and isinstance(calls, list | dict):
        return calls if isinstance(calls, list) or not calls else [calls]  # type: ignore[return-value]
    if isinstance(calls, list) and all(isinstance(c, list) and len(c) == 2 for c in calls):
        return [{"name": tool, "arguments": arguments} for tool, arguments in calls]
    return []


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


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


def _count(row: Row, names: Sequence[str]) -> int | None:
    digits = (row.label(*names) or "").removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 16 else None
