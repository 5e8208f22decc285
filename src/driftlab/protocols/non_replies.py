"""Detects logged values that are not replies: redaction placeholders and response wrappers."""

import re
from collections.abc import Iterator
from typing import Any

from driftlab.files.row import field_key

# Matches a whole response or a list of messages that was serialized into a string.
SERIALIZED_RESPONSE = re.compile(
    r"""\s*[{\[].*?["'](?:role["']\s*:\s*["'](?:assistant|model)|object["']\s*:\s*["']response"""
    r"""|(?:(?:finish|stop)_?[rR]eason|usage\w*|response_metadata|status_code)["']\s*:"""
    r"""|choices["']\s*:\s*\[\s*\{|function_call["']|tool_use["'])""",
    re.DOTALL,
)
PRINTED_OBJECT = re.compile(
    r"\s*\[?(?:ChatCompletion\w*|ModelResponse|Response|Message|AIMessage|GenerateContentResponse)"
    r"\(\s*(?:id|content|candidates|sdk_http_response)=|content=['\"].*\badditional_kwargs=",
    re.DOTALL,
)
_PLACEHOLDER = re.compile(
    r"\W*_*(?:(?:content|message|prompt|response|text)[ _-])?(?:redacted|scrubbed)"
    r"(?:[ _:-]+(?:by|due|for)\b.{1,60}|[_-][\w-]{1,40})?\W*"
    r"|\s*[\[<]\s*(?:content )?(?:masked|hidden|omitted|filtered|removed|not logged)\s*[\]>]\s*"
    r"|<(?:fully masked|truncated) due to [^>]*>|\s*\*{3,}\s*",
    re.IGNORECASE,
)
_CUT = re.compile(
    r"[\[<]\W{0,4}truncated[^\]>]{0,30}[\]>]|(?:\.{3}|…) ?\(?truncated|litellm_truncated", re.I
)
_MASK = re.compile(
    r"[\[<](?i:\w{0,30} ?(?:redacted|masked|scrubbed)[\w ]{0,30})[\]>]|_(?:REDACTED|MASKED)_"
    # Presidio, which gateways and tracers use, writes the kind of what it removed.
    r"|<(?:PERSON|LOCATION|DATE_TIME|(?:EMAIL|IP)_ADDRESS|PHONE_NUMBER|CREDIT_CARD|IBAN_CODE"
    r"|(?:US|UK)_[A-Z_]{3,20})(?:_\d+)?>"
)
# As Langfuse logs a Decimal and other objects. Python's own types have no capital.
_TYPE_NAME = re.compile(
    r"<(?:[A-Z]\w*[a-z]\w*|time|timedelta|complex|range|deque|bytearray|memoryview|object|function"
    r"|(?:async_)?generator|coroutine|map|filter|zip|o?dict_(?:keys|values|items)|\w+_iterator)>"
)
_JSON_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"(:?)')
_MODEL_API_KEYS = frozenset(
    {"finishreason", "stopreason", "donereason", "systemfingerprint", "responsemetadata"}
)
_SERVICE_KEYS = frozenset(
    {"requestid", "responseid", "traceid", "latency", "latencyms", "elapsedms", "tookms"}
)
_MAX_DEPTH = 4


def is_placeholder(text: str) -> bool:
    return len(text) < 100 and _PLACEHOLDER.fullmatch(text) is not None


def is_marked_cut(text: str) -> bool:
    return "truncated" in text.lower() and _CUT.search(text) is not None  # the first is faster


def has_masked_words(text: str) -> bool:
    return _MASK.search(text) is not None


def is_type_name(text: str) -> bool:
    return _TYPE_NAME.fullmatch(text) is not None


def string_values(json_text: str) -> list[str]:
    return [text for text, is_key in _JSON_STRING.findall(json_text) if not is_key]


def lost_value(json_text: str) -> str | None:
    """Return what a tracer wrote for a value that it could not serialize, or for every string."""
    values = string_values(json_text) if json_text.startswith(("{", "[")) else []
    if values and all(is_placeholder(text) and not text[:1].isalpha() for text in values):
        return values[0]
    return next(filter(is_type_name, (json_text, *values)), None)


def response_marker_field(value: Any, *, from_text: bool) -> str | None:
    """Return the name of a field that shows `value` to be an API response rather than a reply.

    Such a response's ids and times would look like drift. If `value` was parsed from text, the
    model may have written it, so only fields specific to model APIs count.
    """
    for name, inner in _nested_fields(value, 0):
        key = field_key(name)
        counts_tokens = isinstance(inner, dict) and any("token" in k.lower() for k in inner)
        if key in _MODEL_API_KEYS or ("usage" in key and counts_tokens):
            return name
        if not from_text and (key in _SERVICE_KEYS or (key, inner) == ("role", "assistant")):
            return name
    keys = set(map(field_key, value)) if isinstance(value, dict) and not from_text else set()
    return "id" if "id" in keys and keys & {"created", "object", "timestamp"} else None


def _nested_fields(value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        yield from value.items()
    if isinstance(value, dict | list) and depth < _MAX_DEPTH:
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _nested_fields(inner, depth + 1)
