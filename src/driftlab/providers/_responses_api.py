"""Builds a request to OpenAI's Responses API, from one that is written for chat completions."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from driftlab.core.errors import DriftlabError
from driftlab.core.records import Request
from driftlab.protocols.dialects import DIALECTS, without_none
from driftlab.protocols.replies import used_every_token
from driftlab.protocols.reply_parts import Fields, fields_of, items_of
from driftlab.providers._message_formats import portable_message
from driftlab.providers._request_body import check_params, openai_messages, tool_fields

_STATEFUL = ("previous_response_id", "conversation", "background", "store")
_SHORTHANDS = {"reasoning_effort": ("reasoning", "effort"), "verbosity": ("text", "verbosity")}


def responses_fields(request: Request, params: Mapping[str, Any]) -> Fields:
    """Return the request's fields, except for the model."""
    check_params(params, reserved=("input", "instructions"))
    if name := next((name for name in _STATEFUL if params.get(name)), None):
        raise DriftlabError(
            f"provider.params cannot hold {name}: each trial stands alone, and nothing of it is "
            "stored. Remove it."
        )
    # With nothing stored, a later step can go on from reasoning only if it holds that itself.
    include = ["reasoning.encrypted_content"]
    include += ["message.output_text.logprobs"] * (request.logprobs is not None)
    fields = without_none(
        input=[item for message in openai_messages(request) for item in _items(message)],
        temperature=request.temperature,
        top_p=request.top_p,
        max_output_tokens=request.max_tokens,
        top_logprobs=request.logprobs,
        include=include,
    )
    fields |= tool_fields(request, "responses", params) | _recast(params)
    own = [name for name in items_of(params.get("include")) if name not in include]
    return fields | {"include": include + own, "store": False}


def hides_its_cut(request: str, response: str) -> bool:
    """Whether a reply reached the token limit with no sign of that, as from llama.cpp."""
    with suppress(ValueError, RecursionError):
        if '"max_output_tokens"' not in response:
            body = fields_of(json.loads(response))
            return body.get("status") == "completed" and used_every_token(json.loads(request), body)
    return False


def _recast(params: Mapping[str, Any]) -> Fields:
    """Move the fields that this API keeps elsewhere, so that one config serves both."""
    moved = {_SHORTHANDS[name]: value for name, value in params.items() if name in _SHORTHANDS}
    found = {name: value for name, value in params.items() if name not in _SHORTHANDS}
    if wanted := fields_of(found.pop("response_format", None)):
        moved["text", "format"] = _unwrapped(wanted, "json_schema")
    if isinstance(choice := found.get("tool_choice"), dict):
        found["tool_choice"] = _unwrapped(choice, "function")
    if isinstance(tools := found.get("tools"), list):
        found["tools"] = [_unwrapped(fields_of(tool), "function") for tool in tools]
    for (section, name), value in moved.items():
        found[section] = {name: value} | fields_of(found.get(section))
    return found


def _unwrapped(value: Fields, key: str) -> Fields:
    return {name: inner for name, inner in value.items() if name != key} | fields_of(value.get(key))


def _items(given: Fields) -> Iterator[Fields]:
    message = portable_message(given, "The Responses API")
    role, content = message["role"], message["content"]
    if role == "assistant" and isinstance(content, list):
        content = "".join(_part(part).get("text", "") for part in content)
    content = list(map(_part, content)) if isinstance(content, list) else content
    if role == "tool":
        yield {
            "type": "function_call_output",
            "call_id": message["tool_call_id"],
            "output": content,
        }
    elif content or not message.get("tool_calls"):
        yield {"role": role, "content": content}
    for id_, action, arguments in DIALECTS["openai"].calls(message):
        text = arguments if isinstance(arguments, str) else action.arguments
        yield {"type": "function_call", "call_id": id_, "name": action.name, "arguments": text}


def _part(part: Fields) -> Fields:
    match part:
        case {"type": "text", "text": text}:
            return {"type": "input_text", "text": text}
        case {"type": "image_url", "image_url": {"url": url} as image}:
            return {"type": "input_image", "image_url": url, "detail": image.get("detail", "auto")}
        case {"type": "file", "file": dict(file)}:
            return {"type": "input_file", **file}
    return part
