"""Tells a reply from what a log holds in its place: a wrapper around it, or a placeholder."""

import re
from collections.abc import Iterator
from typing import Any

from driftlab.files.row import field_key

# A whole response or a list of messages, held as text.
HELD_AS_TEXT = re.compile(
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
    r"|\s*\*{3,}\s*",
    re.IGNORECASE,
)
_OF_A_CALL = frozenset(
    {"finishreason", "stopreason", "donereason", "systemfingerprint", "responsemetadata"}
)
_OF_A_SERVICE = frozenset(
    {"requestid", "responseid", "traceid", "latency", "latencyms", "elapsedms", "tookms"}
)
_DEEPEST_SIGN = 4


def is_placeholder(text: str) -> bool:
    return len(text) < 100 and _PLACEHOLDER.fullmatch(text) is not None


def envelope_sign(value: Any, *, from_text: bool) -> str | None:
    """The field that shows `value` to be a record of a call, whose ids and times are no reply.

    Text may be just what a model wrote, so there only a model API's own fields count.
    """
    for name, inner in _fields(value, 0):
        key = field_key(name)
        counts_tokens = isinstance(inner, dict) and any("token" in k.lower() for k in inner)
        if key in _OF_A_CALL or ("usage" in key and counts_tokens):
            return name
        if not from_text and (key in _OF_A_SERVICE or (key, inner) == ("role", "assistant")):
            return name
    keys = set(map(field_key, value)) if isinstance(value, dict) and not from_text else set()
    return "id" if "id" in keys and keys & {"created", "object", "timestamp"} else None


def _fields(value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        yield from value.items()
    if isinstance(value, dict | list) and depth < _DEEPEST_SIGN:
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _fields(inner, depth + 1)
