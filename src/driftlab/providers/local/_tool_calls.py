"""Parses tool calls from generated text, and formats earlier ones for the chat template."""

import json
import re
from contextlib import suppress
from typing import Any

from driftlab.core.errors import RejectedRequestError

_TAGGED = re.compile(r"\s*<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
_NAMED = re.compile(r'\s*\{\s*"name"\s*:\s*"([^"]+)"(?:\s*,\s*"arguments"\s*:)?(.*)', re.DOTALL)


def require_tool_support(tokenizer: Any) -> None:
    """Refuse a chat template that would silently drop tools, or whose calls we cannot parse."""
    template = str(tokenizer.chat_template)
    tagged = "<tool_call>" in template and "<function=" not in template
    if "tools" not in template or not (tagged or getattr(tokenizer, "response_template", None)):
        raise RejectedRequestError(
            "This model's chat template has no tools, or calls them in a form that provider local "
            "cannot read. Choose another, such as provider.model=ibm-granite/granite-4.0-350m."
        )


def for_template(message: dict[str, Any]) -> dict[str, Any]:
    """Convert a message for a chat template, which takes arguments as objects."""

    def call(made: dict[str, Any]) -> dict[str, Any]:
        with suppress(KeyError, TypeError, ValueError):
            arguments = json.loads(made["function"]["arguments"])
            return made | {"function": made["function"] | {"arguments": arguments}}
        return made

    if not message.get("tool_calls"):
        return message
    calls = [call(made) for made in message["tool_calls"]]
    return message | {"content": message.get("content") or "", "tool_calls": calls}


def split_calls(text: str) -> tuple[str, list[dict[str, Any]]]:
    """Separate the text from the <tool_call> blocks. Invalid arguments stay as written."""
    calls: list[dict[str, Any]] = []

    def take(match: re.Match[str]) -> str:
        with suppress(ValueError, TypeError, KeyError):
            call = json.loads(match[1])
            calls.append({"name": call["name"], "arguments": call.get("arguments", {})})
            return ""
        if named := _NAMED.match(match[1]):
            calls.append({"name": named[1], "arguments": named[2].strip()})
        return "" if named else match[0]

    return _TAGGED.sub(take, text), calls


def assistant_message(text: str, calls: list[dict[str, Any]], position: int) -> dict[str, Any]:
    """Build the message. Call ids depend only on `position`, since the model may see them."""

    def wrapped(number: int, call: dict[str, Any]) -> dict[str, Any]:
        given = call.get("arguments", {})
        arguments = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
        function = {"name": call["name"], "arguments": arguments}
        return {"id": f"call{position:03}{number:02}", "type": "function", "function": function}

    made = [wrapped(number, call) for number, call in enumerate(calls)]
    return {"role": "assistant", "content": text} | ({"tool_calls": made} if made else {})
