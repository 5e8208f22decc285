"""Converts a case's messages from OpenAI's format to Anthropic's, Gemini's and Ollama's."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

from driftlab.core.errors import DriftlabError
from driftlab.core.records import ToolResult
from driftlab.protocols.dialects import DIALECTS, Dialect, ToolCall
from driftlab.protocols.reply_parts import Fields, fields_of, items_of

Calls = list[tuple[ToolCall, Any]]  # each call with its parsed arguments
_DATA_URL = re.compile(r"data:(image/[\w.+-]+);base64,(.+)", re.S)
_SYSTEM_ROLES = ("system", "developer")
_ONLY_OPENAIS = ("file", "input_audio", "image_url")
_MADE_ELSEWHERE = "skip_thought_signature_validator"  # for a call that Gemini did not sign


def system_texts(messages: list[Fields]) -> list[str]:
    return [text for m in messages if m["role"] in _SYSTEM_ROLES for text in _texts(m["content"])]


def portable_message(message: Fields, api: str) -> Fields:
    """Drop the blank fields that OpenAI's SDK writes, and refuse any other that `api` lacks."""
    found = {name: value for name, value in message.items() if value or name == "content"}
    found["content"] = found.get("content") or found.pop("refusal", "")
    if isinstance(parts := found["content"], list):
        found["content"] = [
            {"type": "text", "text": part["refusal"]} if "refusal" in part else part
            for part in parts
        ]
    if found["role"] == "tool":
        found.pop("name", None)  # its call has that
    if unsent := found.keys() - {"role", "content", "tool_calls", "tool_call_id"}:
        raise DriftlabError(f"{api}'s messages have no '{min(unsent)}'. Remove it from the case.")
    return found


def anthropic_messages(messages: list[Fields]) -> list[Fields]:
    def block(part: Fields) -> Fields:
        if image := _inline_image(part):
            return {
                "type": "image",
                "source": {"type": "base64", "media_type": image[1], "data": image[2]},
            }
        url = fields_of(part.get("image_url")).get("url")
        if not url and part.get("type") in _ONLY_OPENAIS:
            raise DriftlabError(f"Anthropic takes no such {part['type']} part. Remove it.")
        return {"type": "image", "source": {"type": "url", "url": url}} if url else part

    def turn(given: Fields, calls: Calls) -> Fields:
        message = portable_message(given, "Anthropic")
        if not calls:
            content = message["content"]
            return (
                message | {"content": list(map(block, content))}
                if isinstance(content, list)
                else message
            )
        said = [{"type": "text", "text": text} for text in _texts(message["content"])]
        uses = [
            {"type": "tool_use", "id": c.id, "name": c.action.name, "input": a} for c, a in calls
        ]
        return {"role": "assistant", "content": said + uses}

    return list(_convert(_without_system(messages), DIALECTS["anthropic"], turn))


def gemini_contents(messages: list[Fields]) -> list[Fields]:
    def turn(given: Fields, calls: Calls) -> Fields:
        message = portable_message(given, "Gemini")
        content = message["content"]
        parts: list[Fields] = []
        for part in content if isinstance(content, list) else [{"text": content}] * bool(content):
            image = _inline_image(part)
            data = image and {"inlineData": {"mimeType": image[1], "data": image[2]}}
            parts.append(data or {"text": _texts([part])[0]})
        parts += [
            {"functionCall": {"id": c.id, "name": c.action.name, "args": a}} for c, a in calls
        ]
        if calls:
            parts[-len(calls)]["thoughtSignature"] = _MADE_ELSEWHERE
        return {"role": "user" if message["role"] == "user" else "model", "parts": parts}

    return list(_convert(_without_system(messages), DIALECTS["gemini"], turn))


def ollama_messages(messages: list[Fields]) -> list[Fields]:
    def turn(message: Fields, calls: Calls) -> Fields:
        made = [{"id": c.id, "function": {"name": c.action.name, "arguments": a}} for c, a in calls]
        said = "\n".join(_texts(_other_parts(message)))
        more = {"tool_calls": made, "images": [data for _, data in _images(message)]}
        return message | {"content": said} | {name: items for name, items in more.items() if items}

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


def _inline_image(part: Any) -> re.Match[str] | None:
    return _DATA_URL.fullmatch(str(fields_of(fields_of(part).get("image_url")).get("url")))


def _images(message: Fields) -> list[tuple[str, str]]:
    """Return the media type and the base64 of each image that the message holds in itself."""
    found = map(_inline_image, items_of(message["content"]))
    return [(image[1], image[2]) for image in found if image]


def _other_parts(message: Fields) -> Any:
    content = message["content"]
    return [p for p in content if not _inline_image(p)] if isinstance(content, list) else content


def _texts(content: Any) -> list[str]:
    if not isinstance(content, list):
        return [content] if content else []
    if other := [block for block in content if not isinstance(block.get("text"), str)]:
        raise DriftlabError(
            f"A case's message has a part of type {other[0].get('type')!r}, and only text and "
            "inline images can be sent to this provider. Remove it, or use task.files."
        )
    return [block["text"] for block in content]
