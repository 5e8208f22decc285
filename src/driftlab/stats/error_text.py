"""Recognises, by their form, an error message and a tool call that stand in place of a reply."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from driftlab.answers.json_text import parse_json
from driftlab.core.error_messages import is_an_error_message

_EXCEPTION_NAME = re.compile(r"[\w.]+(?:Error|Exception)")
_DEEPEST = 4
# The tokens with which chat templates open a tool call. A server should have parsed them away.
_CALL_TOKENS = (
    *("<tool_call>", "<|tool_call", "<TOOLCALL>", "[TOOL_CALLS]", "<|python_tag|>", "<function="),
    *("<function_call", "<｜tool▁call", " to=functions.", "```tool_code"),
)


def is_error_text(text: str) -> bool:
    """Whether it is an error message, or JSON with one, or with an error in place of a value."""
    text = text.strip()
    if text.startswith(("{", "[")) and (parsed := parse_json(text)):
        return any(map(_reports_an_error, _objects(parsed.value)))
    return is_an_error_message(text)


def leak_finder(tools: Sequence[str]) -> Callable[[str], bool]:
    """Return a test for tool calls written as text: a template's token, or a call of a tool."""
    name = f"(?:{'|'.join(map(re.escape, tools)) or '(?!)'})"
    call = re.compile(
        rf"""\bname["']?\s*[:=]\s*["']{name}["']|^Action: *{name}\s*$|\b{name}\(\w+ ?=""", re.M
    )
    return lambda text: bool(call.search(text)) or any(token in text for token in _CALL_TOKENS)


def _objects(value: Any, depth: int = 0) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list) and depth < _DEEPEST:
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _objects(inner, depth + 1)


def _reports_an_error(fields: dict[str, Any]) -> bool:
    if error := fields.get("error"):
        others = [value for name, value in fields.items() if name != "error"]
        if not others or None in others or _EXCEPTION_NAME.fullmatch(str(error)):
            return True
    texts = (value for value in fields.values() if isinstance(value, str))
    return any(map(is_an_error_message, texts))
