"""Reads a response body as a `Reply`, by the rules tabled in docs/providers.md.

Live responses and logged ones both come through here. A bundle records `REPLY_RULES`: raise it
in the first change, after a release, to what any body reads as or to the signs of a cache. A
reply's text and actions must never change, since `driftlab verify` reads them in every bundle.
"""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from driftlab.declines import is_broken_off, is_cut, is_filtered, why_stopped
from driftlab.errors import FatalProviderError, ProviderError, RejectedRequestError
from driftlab.hashing import canonical_json
from driftlab.reasoning import after_reasoning
from driftlab.records import Action, RawResponse, Reply, Token, Usage

REPLY_RULES = 2

_Object = dict[str, Any]

_BLANK = re.compile(r"[\s\u200b\ufeff]*\Z")
_STREAM = re.compile(r'\s*(?::.*\n\s*)*(?:data|event):|\s*\{.*\}\s*\n\{"')
_BUDGET_MESSAGE = "max_tokens or model output limit was reached"
_BUDGET_SPENT = "reasoning used up the token budget"
_NO_TEXT, _ONLY_REASONING = "blank", "reasoning with no answer"
_BARE_CALL = frozenset({"name", "id", "type", "index"})
_GEMINI_FINISHES = (None, "FINISH_REASON_UNSPECIFIED", "STOP", "MAX_TOKENS", "CONTINUATION")


class _NoReplyError(Exception):
    """Says what the body holds in place of a reply. A fatal `kind` is for what would repeat."""

    def __init__(self, problem: str, kind: type[ProviderError] = ProviderError) -> None:
        super().__init__(problem)
        self.kind = kind


def read_reply(reply_format: str, raw: RawResponse) -> Reply:
    """What `raw` says. Raises `ProviderError`, and nothing else, if it holds no reply."""
    try:
        if reply_format == "text":
            return Reply(raw.body, why_empty(raw.body))
        if reply_format not in _READERS:
            raise _NoReplyError(f"its format, {reply_format!r}, is unknown")
        reply = _READERS[reply_format](_parse(raw.body))
        acts = reply.actions and reply.empty_reason in (_NO_TEXT, _ONLY_REASONING)
        return replace(reply, empty_reason=None) if acts else reply
    except _NoReplyError as problem:
        raise problem.kind(
            f"The response holds no reply: {problem}.", http_status=raw.http_status, body=raw.body
        ) from None


def _parse(body: str) -> _Object:
    try:
        value = json.loads(body.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        if _STREAM.match(body[:4096]):
            fix = "Add +provider.params.stream=false, or use a route that does not stream"
            raise _NoReplyError(f"it is a stream. {fix}", RejectedRequestError) from None
        kind = "an HTML page" if body.lstrip().startswith("<") else "not JSON"
        raise _NoReplyError(f"it is {kind}. Check provider.base_url and any proxy") from None
    if not isinstance(value, dict):
        raise _NoReplyError("it is not a JSON object")
    return value


def _openai(body: _Object) -> Reply:
    if declined := _declined(body):
        return declined
    _refuse_error(body)
    choice = _only(body, "choices")
    if declined := _declined(choice):
        return declined
    _refuse_error(choice)
    message = choice.get("message")
    if not isinstance(message, dict):
        raise _NoReplyError("its choice has no message")
    finish = _text(choice.get("finish_reason"))
    # A gateway may say "stop" or "error", and keep the vendor's own reason beside it.
    stopped = why_stopped(finish) or why_stopped(_text(choice.get("native_finish_reason")))
    if is_broken_off(finish) and not stopped:
        raise _NoReplyError(f"generation ended with {finish!r}")
    text = _content(message.get("content"))
    usage = _object(body.get("usage"))
    truncated = is_cut(finish)
    reasoned = bool(
        message.get("reasoning_content")
        or message.get("reasoning")
        or _object(usage.get("completion_tokens_details")).get("reasoning_tokens")
    )
    empty_reason: str | None
    if refusal := _text(message.get("refusal")):
        empty_reason = _explained("refused", refusal)
    else:
        empty_reason = stopped or why_empty(text, truncated=truncated, reasoned=reasoned)
    return Reply(
        text,
        empty_reason,
        served_model=_text(body.get("model")),
        fingerprint=_text(body.get("system_fingerprint")),
        upstream=_text(body.get("provider")),
        response_id=_text(body.get("id")),
        created=_text(body.get("created")),
        finish_reason=finish,
        truncated=truncated,
        usage=_usage(
            [usage.get("prompt_tokens")],
            [usage.get("completion_tokens")],
            _object(usage.get("prompt_tokens_details")).get("cached_tokens"),
            _object(usage.get("completion_tokens_details")).get("reasoning_tokens"),
        ),
        actions=_tool_calls(message),
        tokens=_tokens(_object(choice.get("logprobs")).get("content")),
        notices=_notices(body.get("warnings"), body.get("warning")),
    )


def _declined(body: _Object) -> Reply | None:
    """The empty reply behind an error that is the model's outcome rather than a fault."""
    if not (error := _object(body.get("error"))):
        return None
    message = _text(error.get("message")) or ""
    if is_filtered(error):
        return Reply("", _explained("blocked", message or _text(error.get("code"))))
    if _BUDGET_MESSAGE in message:
        return Reply("", _BUDGET_SPENT, truncated=True)
    return None


def _watsonx(body: _Object) -> Reply:
    reply = _openai(body)
    model = _text(body.get("model_id")) or reply.served_model
    version = _text(body.get("model_version"))
    return replace(
        reply,
        served_model=f"{model}@{version}" if model and version else model,
        created=_text(body.get("created_at")) or reply.created,
        notices=reply.notices + _notices(_object(body.get("system")).get("warnings")),
    )


def _anthropic(body: _Object) -> Reply:
    if declined := _declined(body):
        return declined
    _refuse_error(body)
    blocks = body.get("content")
    if not isinstance(blocks, list):
        raise _NoReplyError("it has no content")
    text = _content(blocks)
    finish = _text(body.get("stop_reason"))
    truncated = is_cut(finish)
    reasoned = any(_object(b).get("type") in ("thinking", "redacted_thinking") for b in blocks)
    details = _object(body.get("stop_details"))
    usage = _object(body.get("usage"))
    inputs = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
    return Reply(
        text,
        _explained("refused", _text(details.get("explanation") or details.get("category")))
        if finish == "refusal"
        else why_stopped(finish) or why_empty(text, truncated=truncated, reasoned=reasoned),
        served_model=_text(body.get("model")),
        upstream=_text(body.get("provider")),
        response_id=_text(body.get("id")),
        finish_reason=finish,
        truncated=truncated,
        usage=_usage(map(usage.get, inputs), [usage.get("output_tokens")], usage.get(inputs[2])),
        actions=_actions((b for b in blocks if _object(b).get("type") == "tool_use"), "input"),
    )


def _gemini(body: _Object) -> Reply:
    _refuse_error(body)
    block = _text(_object(body.get("promptFeedback")).get("blockReason"))
    candidate = {} if block else _only(body, "candidates")
    parts = [_object(part) for part in _list(_object(candidate.get("content")).get("parts"))]
    text = "".join(_content(part.get("text")) for part in parts if not part.get("thought"))
    finish = _text(candidate.get("finishReason"))
    if finish == "PUP_LIMITED_DISABLED":
        cause = f"Google has limited the account under its Prohibited Use Policy ({finish})"
        raise _NoReplyError(f"{cause}. Take it up with Google", FatalProviderError)
    stopped = why_stopped(finish, known=finish in _GEMINI_FINISHES)
    truncated = is_cut(finish)
    usage = _object(body.get("usageMetadata"))
    reasoned = bool(usage.get("thoughtsTokenCount")) or any(part.get("thought") for part in parts)
    return Reply(
        text,
        _explained("blocked", block)
        if block
        else stopped or why_empty(text, truncated=truncated, reasoned=reasoned),
        served_model=_text(body.get("modelVersion")),
        response_id=_text(body.get("responseId")),
        created=_text(body.get("createTime")),
        finish_reason=finish,
        truncated=truncated,
        usage=_usage(
            [usage.get("promptTokenCount")],
            [usage.get("candidatesTokenCount"), usage.get("thoughtsTokenCount")],
            usage.get("cachedContentTokenCount"),
            usage.get("thoughtsTokenCount"),
        ),
        actions=_actions(
            (part["functionCall"] for part in parts if "functionCall" in part), "args"
        ),
        tokens=_gemini_tokens(_object(candidate.get("logprobsResult"))),
        notices=_notices(candidate.get("finishMessage"), body.get("modelStatus")),
    )


def _gemini_tokens(result: _Object) -> tuple[Token, ...] | None:
    def entry(candidate: Any) -> _Object:
        # Protocol buffers leave out a field that is zero or empty.
        fields = _object(candidate)
        return {"token": fields.get("token", ""), "logprob": fields.get("logProbability", 0)}

    entries = [entry(chosen) for chosen in _list(result.get("chosenCandidates"))]
    for chosen, top in zip(entries, _list(result.get("topCandidates")), strict=False):
        chosen["top_logprobs"] = [entry(other) for other in _list(_object(top).get("candidates"))]
    return _tokens(entries)


def _ollama(body: _Object) -> Reply:
    _refuse_error(body)
    message = body.get("message")
    if not isinstance(message, dict):
        raise _NoReplyError("it has no message")
    if body.get("done") is not True:
        raise _NoReplyError("Ollama stopped before it was done, as it does when a token repeats")
    text = _content(message.get("content"))
    finish = _text(body.get("done_reason"))
    truncated = is_cut(finish)
    return Reply(
        text,
        why_empty(text, truncated=truncated, reasoned=bool(message.get("thinking"))),
        served_model=_text(body.get("model")),
        upstream=_text(body.get("remote_host")),
        created=_text(body.get("created_at")),
        finish_reason=finish,
        truncated=truncated,
        usage=_usage([body.get("prompt_eval_count")], [body.get("eval_count")]),
        tokens=_tokens(body.get("logprobs")),
        actions=_tool_calls(message),
    )


_READERS: dict[str, Callable[[_Object], Reply]] = {
    "openai": _openai,
    "watsonx": _watsonx,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "ollama": _ollama,
}


def why_empty(text: str, *, truncated: bool = False, reasoned: bool = False) -> str | None:
    """Why `text` is no answer, or None if it is one."""
    said = after_reasoning(text)
    if said.unfinished:
        return _BUDGET_SPENT
    if not _BLANK.match(said.text):
        return None
    reasoned |= said.reasoned
    if truncated:
        return _BUDGET_SPENT if reasoned else "the token budget ran out before any text"
    return _ONLY_REASONING if reasoned else _NO_TEXT


def _explained(reason: str, detail: str | None) -> str:
    return f"{reason}: {detail[:200]}" if detail else reason


def _refuse_error(body: _Object) -> None:
    if error := body.get("error") or body.get("errors"):
        raise _NoReplyError(_explained("it reports an error", "; ".join(_notices(error))))


def _only(body: _Object, key: str) -> _Object:
    items = _list(body.get(key))
    if len(items) > 1:
        raise _NoReplyError(f"it has {len(items)} {key}, and a trial is one reply")
    if not items or not _object(items[0]):
        raise _NoReplyError(f"it has no {key}")
    return _object(items[0])


def _content(content: Any) -> str:
    if isinstance(content, list):
        texts = [b.get("text") for b in map(_object, content) if b.get("type") == "text"]
    else:
        texts = [] if content is None else [content]
    try:
        return "".join(texts)  # type: ignore[arg-type]
    except TypeError:
        raise _NoReplyError("its content is not text") from None


def _tool_calls(message: _Object) -> tuple[Action, ...]:
    calls = [_object(call).get("function", call) for call in _list(message.get("tool_calls"))]
    return _actions(calls or filter(None, [message.get("function_call")]), "arguments")


def _actions(calls: Iterable[Any], arguments: str) -> tuple[Action, ...]:
    found = []
    for call in map(_object, calls):
        # What we cannot read must not pass for "no arguments", which would always agree.
        if not _text(call.get("name")) or (arguments not in call and call.keys() - _BARE_CALL):
            raise _NoReplyError("it has a tool call of a form that driftlab does not know")
        found.append(Action(str(call["name"]), _arguments(call.get(arguments))))
    return tuple(sorted(found))


def _arguments(given: Any) -> str:
    try:
        return canonical_json(json.loads(given or "{}") if isinstance(given, str) else given or {})
    except (ValueError, RecursionError):
        return str(given)


def _usage(
    inputs: Iterable[Any], outputs: Iterable[Any], cached: Any = None, reasoning: Any = None
) -> Usage | None:
    def total(values: Iterable[Any]) -> int | None:
        counts = [value for value in values if type(value) is int and 0 <= value < 2**48]
        return sum(counts) if counts else None

    usage = Usage(total(inputs), total(outputs), total([cached]), total([reasoning]))
    return None if usage.input_tokens is None and usage.output_tokens is None else usage


def _tokens(entries: Any) -> tuple[Token, ...] | None:
    """All the tokens or none, since a gap would shift every later position."""
    tokens = []
    for entry in _list(entries):
        if (chosen := _scored(entry)) is None:
            return None
        top = filter(None, map(_scored, _list(entry.get("top_logprobs"))))
        tokens.append(Token(*chosen, tuple(sorted(top, key=lambda pair: -pair[1]))))
    return tuple(tokens) or None


def _scored(entry: Any) -> tuple[str, float] | None:
    if not isinstance(entry, dict):
        return None
    token, logprob = entry.get("token"), entry.get("logprob")
    if isinstance(token, str) and isinstance(logprob, int | float) and abs(logprob) < 1e300:
        return token, float(logprob)
    return None


def _notices(*sources: Any) -> tuple[str, ...]:
    items = (item for s in sources if s for item in (s if isinstance(s, list) else [s]))
    texts = (_text(item.get("message") if isinstance(item, dict) else item) for item in items)
    return tuple(text for text in texts if text)


def _text(value: Any) -> str | None:
    """A string or number as text. Anything else, and the empty string, is unreported."""
    return (str(value) or None) if type(value) in (str, int, float) else None


def _object(value: Any) -> _Object:
    return value if isinstance(value, dict) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
