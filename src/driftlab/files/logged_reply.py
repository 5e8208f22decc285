"""Reads the reply, or the failure, that one row of an outside log records."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from driftlab.cache_headers import reports_cache_hit
from driftlab.declines import is_broken_off, is_cut, why_stopped
from driftlab.files.logged_response import Logged, failed, logged_responses
from driftlab.files.row import Row, as_text, field_key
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
_YES = frozenset({"true", "yes", "1", "1.0"})
_INPUT_TOKENS = ("input_tokens", "prompt_tokens", "usage.input_tokens", "usage.prompt_tokens")
_OUTPUT_TOKENS = tuple(
    name.replace("input", "output").replace("prompt", "completion") for name in _INPUT_TOKENS
)


def logged_trials(row: Row, response_fields: Sequence[str], texts: dict[str, str]) -> list[Logged]:
    """One, unless its response has several choices. `texts` lets equal replies share memory."""
    status = (row.label("status") or "").lower().removesuffix(".0")
    error = row.label("error")
    if error and error.lower() not in _NO_ERROR:
        return [failed(error)]
    if status in _FAILED or (len(status) == 3 and status.isdecimal() and status >= "400"):
        return [failed(f"The log gives the status '{status}'.")]
    if is_broken_off(finish := _finish_reason(row)):
        return [failed(f"The log gives the finish reason '{finish}'.")]
    name, value = row.find(response_fields)
    if name is None:
        raise row.error(
            f"the row has no '{response_fields[0]}', only {', '.join(row.names[:12])}. "
            "If another field holds the reply, name it with --response-field."
        )
    value = None if value != value else value  # pandas writes a missing value as NaN
    whole = _parsed(value) if isinstance(value, str) and _ENVELOPE.match(value) else value
    if (calls := _tool_calls(row)) and isinstance(whole, dict) and "role" in whole:
        whole = whole | {"tool_calls": whole.get("tool_calls") or calls}
    found = logged_responses(whole)
    text = None if found or value is None else as_text(value)
    if not found and calls:
        found = logged_responses({"role": "assistant", "content": text, "tool_calls": calls})
    if not found and text is None:
        return [failed("The log holds no response.")]
    if not found and text is not None:
        found = [((Exchange(Reply(text, why_empty(text))),), None)]
    return [(_with_row(steps, row, status, finish, texts), why) for steps, why in found or ()]


def _with_row(
    steps: tuple[Step, ...], row: Row, status: str, finish: str | None, texts: dict[str, str]
) -> tuple[Step, ...]:
    """The last reply, with what its row adds to what the response itself says."""
    at, last = [(i, step) for i, step in enumerate(steps) if isinstance(step, Exchange)][-1]
    if (reply := last.reply) is None:
        return steps
    finish_reason = reply.finish_reason or finish
    empty_reason = why_stopped(finish_reason) or reply.empty_reason
    if not empty_reason and status == "empty":
        empty_reason = row.label("empty_reason") or "refused or blocked"
    elif empty_reason == "blank" and any(
        isinstance(step, Exchange) and step.reply and step.reply.actions for step in steps
    ):
        empty_reason = None  # it acted, and then had nothing to add
    usage = Usage(_count(row, _INPUT_TOKENS), _count(row, _OUTPUT_TOKENS))
    marked_cut = status == "incomplete" or (row.label("truncated") or "").lower() in _YES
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


def _finish_reason(row: Row) -> str | None:
    """Without the name of an enumeration before it, as in "FinishReason.MAX_TOKENS"."""
    found = row.label("finish_reason", "stop_reason", "done_reason")
    return found and found.rpartition(".")[2]


def _tool_calls(row: Row) -> list[Any]:
    """Those beside the reply. `actions` may mean anything else, so it must look like calls."""
    for name in ("tool_calls", "function_call", "actions"):
        if not row.fields.get(field_key(name)):
            continue
        given = row.find([name])[1]
        calls = _parsed(given) if isinstance(given, str) else given
        calls = [calls] if calls and isinstance(calls, dict) else calls
        if not isinstance(calls, list) or not calls:
            if name != "actions" and isinstance(given, str) and calls is None and "{" in given:
                raise row.error(f"'{name}' cannot be read. Save it as JSON, or remove the column.")
        elif all(isinstance(call, list) and len(call) == 2 for call in calls):  # our own trace
            return [{"name": tool, "arguments": arguments} for tool, arguments in calls]
        elif name != "actions" or all(isinstance(c, dict) and "arguments" in c for c in calls):
            return calls
    return []


def _parsed(text: str) -> Any:
    """JSON, or Python's spelling of it, which is how pandas writes a list into a cell."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return json.loads(json.dumps(parse(text.strip())))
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
        (row.label("cached", "cache_hit") or "").lower() in _YES
        or (isinstance(headers, dict) and reports_cache_hit(headers))
        or (isinstance(notices, list) and CACHE_HIT in notices)
    )


def _count(row: Row, names: Sequence[str]) -> int | None:
    digits = (row.label(*names) or "").removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 16 else None
