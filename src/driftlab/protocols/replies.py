"""Parses a known vendor's response body as a `Reply`. `verify` reads stored ones by it too.

Live and logged responses both use these parsers; `autodetect` chooses one if the vendor is unknown.

Bundles record `REPLY_RULES`. Increment it with the first change after a release to how any body is
parsed or how cache hits are detected. A reply's text and actions must never change, because
`driftlab verify` parses them again in every bundle.
"""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from driftlab.core.errors import FatalProviderError, RejectedRequestError
from driftlab.core.reasoning import after_reasoning
from driftlab.core.records import BLANK, Action, RawResponse, Reply, Token
from driftlab.protocols.refusals import is_aborted, is_filtered, is_truncated, why_unusable
from driftlab.protocols.reply_parts import (
    MCP_TOOL_USE,
    Fields,
    NoReplyError,
    call_in,
    ends_in_commentary,
    fields_of,
    hosted_failure,
    is_a_call,
    items_of,
    read_actions,
    read_content,
    read_notices,
    read_tokens,
    read_tool_calls,
    read_usage,
    refusal_in,
    sequence_mark,
    text_of,
)

REPLY_RULES = 2

_BLANK = re.compile(r"[\s\u200b\ufeff]*\Z")
_STREAM = re.compile(r'\s*(?::.*\n\s*)*(?:data|event):|\s*\{.*\}\s*\n\{"')
_BUDGET_MESSAGE = "max_tokens or model output limit was reached"
_BUDGET_SPENT = "reasoning used up the token budget"
_ONLY_REASONING = "reasoning with no answer"
_GEMINI_FINISHES = (None, "FINISH_REASON_UNSPECIFIED", "STOP", "MAX_TOKENS", "CONTINUATION")


def read_reply(reply_format: str, raw: RawResponse) -> Reply:
    """Parse a raw response. Raises `ProviderError`, and nothing else, if it holds no reply."""
    try:
        if reply_format == "text":
            return Reply(raw.body, why_empty(raw.body))
        if reply_format not in _READERS:
            raise NoReplyError(f"its format, {reply_format!r}, is unknown")
        return read_body(reply_format, _parse(raw.body))
    except NoReplyError as problem:
        raise problem.kind(str(problem), http_status=raw.http_status, body=raw.body) from None


def read_body(reply_format: str, body: Fields) -> Reply:
    """Parse a response that is already decoded. Raises `NoReplyError` if it holds no reply."""
    return _READERS[reply_format](body)


def _parse(body: str) -> Fields:
    try:
        value = json.loads(body.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        if _STREAM.match(body[:4096]):
            fix = "Add provider.params.stream=false, or use a route that does not stream"
            raise NoReplyError(f"it is a stream. {fix}", RejectedRequestError) from None
        kind = "an HTML page" if body.lstrip().startswith("<") else "not JSON"
        raise NoReplyError(f"it is {kind}. Check provider.base_url and any proxy") from None
    if not isinstance(value, dict):
        raise NoReplyError("it is not a JSON object")
    return value


def _openai(body: Fields) -> Reply:
    return reply_from_error(body) or read_choice(body, _single_item(body, "choices"))


def read_choice(body: Fields, choice: Fields) -> Reply:
    """Read one choice of a chat completion."""
    if outcome := reply_from_error(body) or reply_from_error(choice):
        return outcome
    if not isinstance(message := choice.get("message"), dict):
        raise NoReplyError("its choice has no message")
    counts = fields_of(body.get("usage"))
    reasoning = fields_of(counts.get("completion_tokens_details")).get("reasoning_tokens")
    cached = fields_of(counts.get("prompt_tokens_details")).get("cached_tokens")
    return read_message(
        message,
        choice.get("finish_reason"),
        # A gateway may report "stop" or "error" and put the vendor's real reason here.
        choice.get("native_finish_reason"),
        reasoned=bool(reasoning),
        usage=read_usage(
            [counts.get("prompt_tokens")], [_output_tokens(counts)], cached, reasoning
        ),
        tokens=read_tokens(fields_of(choice.get("logprobs")).get("content")),
        **response_metadata(body),
    )


def read_message(
    message: Fields, *finish_reasons: Any, reasoned: bool = False, **metadata: Any
) -> Reply:
    """Parse a message in OpenAI's format. `metadata` sets further fields of the `Reply`."""
    reasons = list(map(text_of, finish_reasons))
    _raise_if_account_limited(*reasons)
    stopped = next(filter(None, map(why_unusable, reasons)), None)
    if (broken := next(filter(is_aborted, reasons), None)) and not stopped:
        raise NoReplyError(f"generation ended with {broken!r}")
    text, actions = read_content(message.get("content")), read_tool_calls(message)
    truncated = any(map(is_truncated, reasons))
    reasoned |= bool(message.get("reasoning_content") or message.get("reasoning"))
    if refusal := refusal_in(message):
        stopped = _with_detail("refused", refusal)
    elif ends_in_commentary(message) and not (stopped or actions or truncated):
        stopped = "commentary with no answer"
    return Reply(
        text,
        stopped or why_empty(text, truncated=truncated, reasoned=reasoned, acted=bool(actions)),
        finish_reason=reasons[0],
        truncated=truncated,
        actions=actions,
        **metadata,
    )


def response_metadata(body: Fields) -> dict[str, Any]:
    """Extract the `Reply` fields for the model, ids, time and warnings from an OpenAI response."""
    return {
        "served_model": text_of(body.get("model")),
        "fingerprint": text_of(body.get("system_fingerprint")),
        "upstream": text_of(body.get("provider")),
        "response_id": text_of(body.get("id")),
        "created": text_of(body.get("created")),
        "notices": read_notices(body.get("warnings"), body.get("warning")),
    }


def _output_tokens(usage: Fields) -> Any:
    """Count output tokens, including reasoning that some servers report only in the total."""
    match [usage.get(f"{name}_tokens") for name in ("completion", "total", "prompt")]:
        case [int(completion), int(total), int(prompt)]:
            return max(completion, total - prompt)
    return usage.get("completion_tokens")


def reply_from_error(body: Fields) -> Reply | None:
    """Return an empty reply for a content-filter or token-limit error, and raise for any other."""
    error = fields_of(body.get("error"))
    message = text_of(error.get("message")) or ""
    if error and is_filtered(error):
        return Reply("", _with_detail("blocked", message or text_of(error.get("code"))))
    if _BUDGET_MESSAGE in message:
        return Reply("", _BUDGET_SPENT, truncated=True)
    _raise_if_error(body)
    return None


def _responses(body: Fields) -> Reply:
    """Read a response of OpenAI's Responses API, whose output is a list of items."""
    if outcome := reply_from_error(body):
        return outcome
    if (status := body.get("status") or "completed") not in ("completed", "incomplete"):
        raise NoReplyError(f"its status is {status!r}")
    if not isinstance(body.get("output"), list):
        raise NoReplyError("it has no output")
    items = list(map(fields_of, body["output"]))
    messages = (item for item in items if item.get("type") == "message")
    parts = [
        fields_of(part) | {"phase": item.get("phase")}
        for item in messages
        for part in items_of(item.get("content"))
    ]
    texts = [part for part in parts if part.get("type") == "output_text"]
    message = {
        "content": [part | {"type": "text"} for part in texts],
        "refusal": "".join(text_of(part.get("refusal")) or "" for part in parts),
        "tool_calls": [{"function": call_in(i)} | sequence_mark(i) for i in items if is_a_call(i)],
        "reasoning": any(item.get("type") == "reasoning" for item in items),
    }
    # Ollama calls a reply completed even where the limit cut it.
    if used_every_token(body, body) or any(item.get("status") == "incomplete" for item in items):
        body = body | {"status": "incomplete"}
    reply = read_responses_message(body, message)
    return replace(
        reply, tokens=read_tokens([t for p in texts for t in items_of(p.get("logprobs"))])
    )


def used_every_token(request: Fields, response: Fields) -> bool:
    """Whether a response of the Responses API is as long as its request allowed."""
    match request.get("max_output_tokens"), fields_of(response.get("usage")).get("output_tokens"):
        case int(limit), int(used):
            return used >= limit
    return False


def read_responses_message(body: Fields, message: Fields) -> Reply:
    """Parse the `message` that a response's items come to, with the response's other fields."""
    reason = fields_of(body.get("incomplete_details")).get("reason") or "length"
    counts = fields_of(body.get("usage"))
    cached = fields_of(counts.get("input_tokens_details")).get("cached_tokens")
    reasoning = fields_of(counts.get("output_tokens_details")).get("reasoning_tokens")
    usage = read_usage(
        [counts.get("input_tokens")], [counts.get("output_tokens")], cached, reasoning
    )
    metadata = response_metadata(body) | {"created": text_of(body.get("created_at"))}
    is_incomplete = body.get("status") == "incomplete"
    reply = reply_from_error(body) or read_message(
        message,
        reason if is_incomplete else "stop",
        reasoned=bool(reasoning),
        usage=usage,
        **metadata,
    )
    if is_incomplete and not (reply.truncated or reply.empty_reason):
        return replace(reply, empty_reason=why_unusable(reply.finish_reason, known=False))
    return reply


def _watsonx(body: Fields) -> Reply:
    reply = _openai(body)
    model = text_of(body.get("model_id")) or reply.served_model
    version = text_of(body.get("model_version"))
    return replace(
        reply,
        served_model=f"{model}@{version}" if model and version else model,
        created=text_of(body.get("created_at")) or reply.created,
        notices=reply.notices + read_notices(fields_of(body.get("system")).get("warnings")),
    )


def _anthropic(body: Fields) -> Reply:
    if outcome := reply_from_error(body):
        return outcome
    blocks = body.get("content")
    if not isinstance(blocks, list):
        raise NoReplyError("it has no content")
    text = read_content(blocks)
    finish = text_of(body.get("stop_reason"))
    truncated = is_truncated(finish)
    reasoned = any(fields_of(b).get("type") in ("thinking", "redacted_thinking") for b in blocks)
    details = fields_of(body.get("stop_details"))
    usage = fields_of(body.get("usage"))
    inputs = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
    actions = _anthropic_actions(list(map(fields_of, blocks)))
    return Reply(
        text,
        _with_detail("refused", text_of(details.get("explanation") or details.get("category")))
        if finish == "refusal"
        else why_unusable(finish)
        or why_empty(text, truncated=truncated, reasoned=reasoned, acted=bool(actions)),
        served_model=text_of(body.get("model")),
        upstream=text_of(body.get("provider")),
        response_id=text_of(body.get("id")),
        finish_reason=finish,
        truncated=truncated,
        usage=read_usage(
            map(usage.get, inputs),
            [usage.get("output_tokens")],
            usage.get(inputs[2]),
            written=usage.get(inputs[1]),
        ),
        actions=actions,
    )


def _anthropic_actions(blocks: list[Fields]) -> tuple[Action, ...]:
    """Return the tool calls. One that went to an MCP server names it, and says if it failed."""
    failed = {block.get("tool_use_id") for block in blocks if block.get("is_error") is True}

    def as_call(block: Fields) -> Fields:
        if block["type"] != MCP_TOOL_USE:
            return block
        facts = {"server_name": block.get("server_name")}
        facts |= hosted_failure({"error": block.get("id") in failed})
        return block | {"input": fields_of(block.get("input")) | facts} | sequence_mark(block)

    calls = (as_call(block) for block in blocks if block.get("type") in ("tool_use", MCP_TOOL_USE))
    return read_actions(calls, "input")


def _gemini(body: Fields) -> Reply:
    _raise_if_error(body)
    block = text_of(fields_of(body.get("promptFeedback")).get("blockReason"))
    candidate = {} if block else _single_item(body, "candidates")
    parts = [fields_of(part) for part in items_of(fields_of(candidate.get("content")).get("parts"))]
    text = "".join(read_content(part.get("text")) for part in parts if not part.get("thought"))
    finish = text_of(candidate.get("finishReason"))
    _raise_if_account_limited(finish)
    stopped = why_unusable(finish, known=finish in _GEMINI_FINISHES)
    truncated = is_truncated(finish)
    usage = fields_of(body.get("usageMetadata"))
    reasoned = bool(usage.get("thoughtsTokenCount")) or any(part.get("thought") for part in parts)
    actions = read_actions((p["functionCall"] for p in parts if "functionCall" in p), "args")
    return Reply(
        text,
        _with_detail("blocked", block)
        if block
        else stopped
        or why_empty(text, truncated=truncated, reasoned=reasoned, acted=bool(actions)),
        served_model=text_of(body.get("modelVersion")),
        response_id=text_of(body.get("responseId")),
        created=text_of(body.get("createTime")),
        finish_reason=finish,
        truncated=truncated,
        usage=read_usage(
            [usage.get("promptTokenCount")],
            [usage.get("candidatesTokenCount"), usage.get("thoughtsTokenCount")],
            usage.get("cachedContentTokenCount"),
            usage.get("thoughtsTokenCount"),
        ),
        actions=actions,
        tokens=_gemini_tokens(fields_of(candidate.get("logprobsResult"))),
        notices=read_notices(candidate.get("finishMessage"), body.get("modelStatus")),
    )


def _gemini_tokens(result: Fields) -> tuple[Token, ...] | None:
    def entry(candidate: Any) -> Fields:
        # Protocol buffers omit a field that is zero or empty.
        fields = fields_of(candidate)
        return {"token": fields.get("token", ""), "logprob": fields.get("logProbability", 0)}

    entries = [entry(chosen) for chosen in items_of(result.get("chosenCandidates"))]
    for chosen, top in zip(entries, items_of(result.get("topCandidates")), strict=False):
        chosen["top_logprobs"] = [
            entry(other) for other in items_of(fields_of(top).get("candidates"))
        ]
    return read_tokens(entries)


def _ollama(body: Fields) -> Reply:
    return read_ollama(body, body.get("message"))


def read_ollama(body: Fields, message: Any) -> Reply:
    _raise_if_error(body)
    if not isinstance(message, dict):
        raise NoReplyError("it has no message")
    if body.get("done") is not True:
        raise NoReplyError("Ollama stopped before it was done, as it does when a token repeats")
    text = read_content(message.get("content"))
    finish = text_of(body.get("done_reason"))
    truncated = is_truncated(finish)
    actions, reasoned = read_tool_calls(message), bool(message.get("thinking"))
    return Reply(
        text,
        why_empty(text, truncated=truncated, reasoned=reasoned, acted=bool(actions)),
        served_model=text_of(body.get("model")),
        upstream=text_of(body.get("remote_host")),
        created=text_of(body.get("created_at")),
        finish_reason=finish,
        truncated=truncated,
        usage=read_usage([body.get("prompt_eval_count")], [body.get("eval_count")]),
        tokens=read_tokens(body.get("logprobs")),
        actions=actions,
    )


_READERS: dict[str, Callable[[Fields], Reply]] = {
    "openai": _openai,
    "responses": _responses,
    "watsonx": _watsonx,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "ollama": _ollama,
}


def why_empty(
    text: str, *, truncated: bool = False, reasoned: bool = False, acted: bool = False
) -> str | None:
    """Return why `text` is not an answer, or None if it is. `acted` means it has tool calls."""
    final = after_reasoning(text)
    if final.unfinished:
        return _BUDGET_SPENT
    if not _BLANK.match(final.text):
        return None
    reasoned |= final.reasoned
    if truncated:
        return _BUDGET_SPENT if reasoned else "the token budget ran out before any text"
    return None if acted else _ONLY_REASONING if reasoned else BLANK


def _with_detail(reason: str, detail: str | None) -> str:
    return f"{reason}: {detail[:200]}" if detail else reason


def _raise_if_account_limited(*reasons: str | None) -> None:
    if (reason := "PUP_LIMITED_DISABLED") in reasons:
        cause = f"Google has limited the account under its Prohibited Use Policy ({reason})"
        raise NoReplyError(f"{cause}. Take it up with Google", FatalProviderError)


def _raise_if_error(body: Fields) -> None:
    if error := body.get("error") or body.get("errors"):
        raise NoReplyError(_with_detail("it reports an error", "; ".join(read_notices(error))))


def _single_item(body: Fields, key: str) -> Fields:
    items = items_of(body.get(key))
    if len(items) > 1:
        raise NoReplyError(f"it has {len(items)} {key}, and a trial is one reply")
    if not items or not fields_of(items[0]):
        raise NoReplyError(f"it has no {key}")
    return fields_of(items[0])
