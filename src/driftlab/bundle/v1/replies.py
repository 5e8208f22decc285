"""What a raw response says, as the fields of a trace line."""

import json
import re
from collections.abc import Iterable
from typing import Any

Json = dict[str, Any]

NO_REPLY: Json = {
    **dict.fromkeys(("response", "empty_reason", "finish_reason")),
    "truncated": False,
    **dict.fromkeys(("served_model", "system_fingerprint", "upstream", "response_id")),
    **dict.fromkeys(("response_created", "usage")),
    "has_logprobs": False,
    "notices": [],
}

_BLANK = re.compile(r"[\s\u200b\ufeff]*\Z")
_THINK = re.compile(r"\s*<(think|thinking)>")
_BLOCKED_CODES = ("content_filter", "content_policy_violation", "invalid_prompt")
_BUDGET_SPENT = "reasoning used up the token budget"
_GEMINI_BLOCKS = ("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII")


def read_reply(reply_format: str, body: Any) -> Json:
    """`NO_REPLY` if the body holds none."""
    try:
        if reply_format == "text":
            return NO_REPLY | _said(body)
        return NO_REPLY | _READERS[reply_format](json.loads(body.removeprefix("\ufeff")))
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
        return NO_REPLY


def _openai(body: Json) -> Json:
    error = _object(body.get("error"))
    complaint = _text(error.get("message")) or ""
    if error.get("code") in _BLOCKED_CODES:
        return _said("", withheld=_explained("blocked", complaint or error["code"]))
    if "max_tokens or model output limit was reached" in complaint:
        return _said("", truncated=True, reasoned=True)
    choice = _faultless(_only(_faultless(body)["choices"]))
    message, usage = choice["message"], _object(body.get("usage"))
    finish = _text(choice.get("finish_reason"))
    if finish in ("error", "cancelled", "abort"):
        raise ValueError(finish)
    withheld = "blocked: content_filter" if finish == "content_filter" else None
    if refusal := _text(message.get("refusal")):
        withheld = _explained("refused", refusal)
    return _said(
        _content(message.get("content")),
        finish,
        truncated=finish in ("length", "model_length", "time_limit"),
        reasoned=message.get("reasoning_content")
        or message.get("reasoning")
        or _object(usage.get("completion_tokens_details")).get("reasoning_tokens"),
        withheld=withheld,
    ) | {
        "served_model": _text(body.get("model")),
        "system_fingerprint": _text(body.get("system_fingerprint")),
        "upstream": _text(body.get("provider")),
        "response_id": _text(body.get("id")),
        "response_created": _text(body.get("created")),
        "usage": _usage([usage.get("prompt_tokens")], [usage.get("completion_tokens")]),
        "has_logprobs": _all_scored(_object(choice.get("logprobs")).get("content")),
        "notices": _notices(body.get("warnings"), body.get("warning")),
    }


def _watsonx(body: Json) -> Json:
    reply = NO_REPLY | _openai(body)
    model = _text(body.get("model_id")) or reply["served_model"]
    version = _text(body.get("model_version"))
    return reply | {
        "served_model": f"{model}@{version}" if model and version else model,
        "response_created": _text(body.get("created_at")) or reply["response_created"],
        "notices": reply["notices"] + _notices(_object(body.get("system")).get("warnings")),
    }


def _anthropic(body: Json) -> Json:
    if not isinstance(blocks := _faultless(body)["content"], list):
        raise TypeError("content")
    finish, usage = _text(body.get("stop_reason")), _object(body.get("usage"))
    details = _object(body.get("stop_details"))
    refusal = _explained("refused", _text(details.get("explanation") or details.get("category")))
    inputs = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
    return _said(
        _content(blocks),
        finish,
        truncated=finish in ("max_tokens", "model_context_window_exceeded"),
        reasoned=any(_object(b).get("type") in ("thinking", "redacted_thinking") for b in blocks),
        withheld=refusal if finish == "refusal" else None,
    ) | {
        "served_model": _text(body.get("model")),
        "upstream": _text(body.get("provider")),
        "response_id": _text(body.get("id")),
        "usage": _usage(map(usage.get, inputs), [usage.get("output_tokens")]),
    }


def _gemini(body: Json) -> Json:
    block = _text(_object(_faultless(body).get("promptFeedback")).get("blockReason"))
    candidate = {} if block else _only(body["candidates"])
    parts = [_object(part) for part in _list(_object(candidate.get("content")).get("parts"))]
    finish, usage = _text(candidate.get("finishReason")), _object(body.get("usageMetadata"))
    chosen = map(_object, _list(_object(candidate.get("logprobsResult")).get("chosenCandidates")))
    tokens = [{"token": c.get("token", ""), "logprob": c.get("logProbability", 0)} for c in chosen]
    outputs = ("candidatesTokenCount", "thoughtsTokenCount")
    blocked = block or finish in _GEMINI_BLOCKS
    return _said(
        "".join(_content(part.get("text")) for part in parts if not part.get("thought")),
        finish,
        truncated=finish in ("MAX_TOKENS", "CONTINUATION"),
        reasoned=usage.get("thoughtsTokenCount") or any(part.get("thought") for part in parts),
        withheld=_explained("blocked", block or finish) if blocked else None,
    ) | {
        "served_model": _text(body.get("modelVersion")),
        "response_id": _text(body.get("responseId")),
        "response_created": _text(body.get("createTime")),
        "usage": _usage([usage.get("promptTokenCount")], map(usage.get, outputs)),
        "has_logprobs": _all_scored(tokens),
        "notices": _notices(candidate.get("finishMessage"), body.get("modelStatus")),
    }


def _ollama(body: Json) -> Json:
    message, finish = _faultless(body)["message"], _text(body.get("done_reason"))
    if body["done"] is not True:
        raise ValueError("done")
    text = _content(message.get("content"))
    return _said(text, finish, truncated=finish == "length", reasoned=message.get("thinking")) | {
        "served_model": _text(body.get("model")),
        "upstream": _text(body.get("remote_host")),
        "response_created": _text(body.get("created_at")),
        "usage": _usage([body.get("prompt_eval_count")], [body.get("eval_count")]),
        "has_logprobs": _all_scored(body.get("logprobs")),
    }


_READERS = {
    "openai": _openai,
    "watsonx": _watsonx,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "ollama": _ollama,
}


def _said(
    text: str,
    finish: str | None = None,
    *,
    truncated: bool = False,
    reasoned: object = False,
    withheld: str | None = None,
) -> Json:
    return {
        "response": text,
        "empty_reason": withheld or _why_empty(text, truncated, bool(reasoned)),
        "finish_reason": finish,
        "truncated": truncated,
    }


def _why_empty(text: str, truncated: bool, reasoned: bool) -> str | None:
    if opened := _THINK.match(text):
        _, closed, text = text.partition(f"</{opened[1]}>")
        if not closed:
            return _BUDGET_SPENT
        reasoned = True
    if not _BLANK.match(text):
        return None
    if truncated:
        return _BUDGET_SPENT if reasoned else "the token budget ran out before any text"
    return "reasoning with no answer" if reasoned else "blank"


def _explained(reason: str, detail: str | None) -> str:
    return f"{reason}: {detail[:200]}" if detail else reason


def _faultless(part: Json) -> Json:
    if part.get("error") or part.get("errors"):
        raise ValueError("error")
    return part


def _only(items: Any) -> Json:
    (item,) = _list(items)
    if not _object(item):
        raise ValueError("empty")
    return _object(item)


def _content(content: Any) -> str:
    if isinstance(content, list):
        return "".join(b["text"] for b in map(_object, content) if b.get("type") == "text")
    return "".join([] if content is None else [content])


def _usage(inputs: Iterable[Any], outputs: Iterable[Any]) -> Json | None:
    def total(values: Iterable[Any]) -> int | None:
        counts = [value for value in values if type(value) is int and 0 <= value < 2**48]
        return sum(counts) if counts else None

    usage = {"input_tokens": total(inputs), "output_tokens": total(outputs)}
    return usage if any(count is not None for count in usage.values()) else None


def _all_scored(entries: Any) -> bool:
    return bool(_list(entries)) and all(
        isinstance(entry.get("token"), str)
        and isinstance(entry.get("logprob"), int | float)
        and abs(entry["logprob"]) < 1e300
        for entry in map(_object, entries)
    )


def _notices(*sources: Any) -> list[str]:
    items = (item for s in sources if s for item in (s if isinstance(s, list) else [s]))
    texts = (_text(item.get("message") if isinstance(item, dict) else item) for item in items)
    return [text for text in texts if text]


def _text(value: Any) -> str | None:
    return (str(value) or None) if type(value) in (str, int, float) else None


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
