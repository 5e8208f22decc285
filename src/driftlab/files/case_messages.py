"""Reads and validates a case's `messages` and `turns`."""

import json
from contextlib import suppress
from typing import Any

from driftlab.core.records import Message, RichMessage
from driftlab.files.json_rows import with_plain_floats
from driftlab.files.row import Row, as_text

_ROLES = ("system", "developer", "user", "assistant", "tool")


def list_field(row: Row, name: str) -> list[Any] | None:
    """Return a field that is a non-empty list, or the JSON text of one. Otherwise return None."""
    value = row.find([name])[1]
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    return value if isinstance(value, list) and value else None


def read_messages(row: Row, name: str, given: list[Any]) -> list[Message]:
    messages, open_calls = list[Message](), list[Any]()
    for number, item in enumerate(with_plain_floats(given), 1):
        problem = _problem(item)
        if not problem and item["role"] == "tool" and item.get("tool_call_id") not in open_calls:
            problem = "has a 'tool_call_id' that answers no call of the assistant's before it"
        if problem:
            raise row.error(f"item {number} of '{name}' {problem}. Write it in OpenAI's form.")
        rest = {key: value for key, value in item.items() if key not in ("role", "content")}
        if item["role"] != "tool":
            open_calls = [call["id"] for call in rest.get("tool_calls") or ()]
        said = item["role"], item.get("content")
        messages.append(RichMessage(*said, rest) if rest else Message(*said))
    return messages


def read_turns(row: Row, given: list[Any]) -> list[str]:
    turns = []
    for number, item in enumerate(given, 1):
        said = (
            item.get("content") if isinstance(item, dict) and item.get("role") == "user" else item
        )
        if said is None or isinstance(said, dict | list) or not as_text(said).strip():
            raise row.error(
                f"item {number} of 'turns' is no text of the user's. List only what the user "
                "says; a fixed history goes in 'messages'."
            )
        turns.append(as_text(said))
    return turns


def message_text(message: Message) -> str:
    content = message.content
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if isinstance(part.get("text"), str))
    return content or ""


def _problem(item: Any) -> str | None:
    if not isinstance(item, dict) or item.get("role") not in _ROLES:
        return f"needs a 'role', one of {', '.join(_ROLES)}"
    content, calls = item.get("content"), item.get("tool_calls") or []
    if not isinstance(calls, list) or not all(map(_is_call, calls)):
        return "has 'tool_calls' that lack an id, or a function with its name and arguments"
    parts = isinstance(content, list) and all(isinstance(part, dict) for part in content)
    says_otherwise = not content and (calls or isinstance(item.get("refusal"), str))
    return None if isinstance(content, str) or parts or says_otherwise else "has no text"


def _is_call(call: Any) -> bool:
    match call:
        case {"id": str(), "function": {"name": str(name), "arguments": _}}:
            return bool(name)
    return False
