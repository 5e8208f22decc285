"""Converts a case's messages from OpenAI's format to Anthropic's, Gemini's and Ollama's."""

import json
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

from driftlab.core.errors import DriftlabError
from driftlab.core.records import ToolResult
from driftlab.protocols.dialects import DIALECTS, Dialect, ToolCall
from driftlab.protocols.reply_parts import Fields

Calls = list[tuple[ToolCall, Any]]  # each call with its parsed arguments
_SYSTEM_ROLES = ("system", "developer")


def system_texts(messages: list[Fields]) -> list[str]:
    return [text for m in messages if m["role"] in _SYSTEM_ROLES for text in _texts(m["content"])]


def anthropic_messages(messages: list[Fields]) -> list[Fields]:
    def turn(message: Fields, calls: Calls) -> Fields:
        if not calls:
            return message
        said = [{"type": "text", "text": text} for text in _texts(message["content"])]
        uses = [
            {"type": "tool_use", "id": c.id, "name": c.action.name, "input": a} for c, a in calls
        ]
        return {"role": "assistant", "content": said + uses}

    return list(_convert(_without_system(messages), DIALECTS["anthropic"], turn))


def gemini_contents(messages: list[Fields]) -> list[Fields]:
    def turn(message: Fields, calls: Calls) -> Fields:
        if unsent := message.keys() - {"role", "content", "tool_calls"}:
            raise DriftlabError(
                f"Gemini's messages have no '{min(unsent)}'. Remove it from the case."
            )
        parts: list[Fields] = [{"text": text} for text in _texts(message["content"])]
        parts += [
            {"functionCall": {"id": c.id, "name": c.action.name, "args": a}} for c, a in calls
        ]
        return {"role": "user" if message["role"] == "user" else "model", "parts": parts}

    return list(_convert(_without_system(messages), DIALECTS["gemini"], turn))


def ollama_messages(messages: list[Fields]) -> list[Fields]:
    def turn(message: Fields, calls: Calls) -> Fields:
        made = [{"id": c.id, "function": {"name": c.action.name, "arguments": a}} for c, a in calls]
        said = "\n".join(_texts(message["content"]))
        return message | {"content": said} | ({"tool_calls": made} if made else {})

    return list(_convert(messages, DIALECTS["ollama"], turn))


def _without_system(messages: list[Fields]) -> list[Fields]:
    return [message for message in messages if message["role"] not in _SYSTEM_ROLES]


def _convert(
    messages: list[Fields], dialect: Dialect, turn: Callable[[Fields, Calls], Fields]
) -> Iterator[Fields]:
    calls: dict[str | None, ToolCall] = {}
    for are_results, group in groupby(messages, key=lambda message: message["role"] == "tool"):
        if are_results:
            answered = [(calls[m["tool_call_id"]], "".join(_texts(m["content"]))) for m in group]
            yield from dialect.results([(call, ToolResult(None, text)) for call, text in answered])
            continue
        for message in group:
            made = DIALECTS["openai"].calls(message)
            calls = {call.id: call for call in made}
            yield turn(message, [(call, _parsed_arguments(call)) for call in made])


def _parsed_arguments(call: ToolCall) -> Any:
    try:
        return json.loads(call.given or "{}") if isinstance(call.given, str) else call.given or {}
    except ValueError:
        raise DriftlabError(
            f"A case's call of {call.action.name} has arguments that are not JSON. Correct them."
        ) from None


def _texts(content: Any) -> list[str]:
    if not isinstance(content, list):
        return [content] if content else []
    if other := [block for block in content if not isinstance(block.get("text"), str)]:
        raise DriftlabError(
            f"A case's message has a part of type {other[0].get('type')!r}, and only text can be "
            "recast for this provider. Remove it, or use provider=openai with a compatible route."
        )
    return [block["text"] for block in content]
