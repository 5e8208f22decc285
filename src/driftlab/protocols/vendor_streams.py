"""Adds up a vendor's streamed events into the response that it would have sent whole."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from driftlab.core.dotted_names import field_of
from driftlab.files.row import as_text
from driftlab.protocols.reply_parts import Fields, fields_of, items_of
from driftlab.protocols.ui_streams import is_ui_event, ui_data, ui_messages
from driftlab.protocols.vendor_fields import extra_response_fields


class VendorStream(NamedTuple):
    has: Callable[[Fields], bool]  # whether an event shows that a stream is this vendor's
    owns: Callable[[Fields], bool]  # whether it is this vendor's, and not one that a service added
    text_fields: tuple[str, ...]
    whole: Callable[[Sequence[Fields]], Any]
    # Whether an event that comes after the end of a response, whose events are given, is another's.
    starts_anew: Callable[[Fields, Sequence[Fields]], bool]
    ends: Callable[[Fields], bool] = lambda _: False  # besides the markers that any stream may use
    data: Callable[[Sequence[Fields]], list[Any]] = lambda _: []  # output that is in no message


def vendor_of(events: Sequence[Fields]) -> VendorStream | None:
    return next((vendor for vendor in _VENDORS if any(map(vendor.has, events))), None)


def _openai(chunks: Sequence[Fields]) -> Fields:
    said = {"content": "", "refusal": ""}
    calls: dict[str, dict[str, str]] = {}
    whole: Fields = {}
    finish = None
    for chunk in chunks:
        whole |= {key: value for key, value in chunk.items() if value is not None}
        choice = fields_of(field_of(chunk, "choices.0"))
        delta, finish = fields_of(choice.get("delta")), choice.get("finish_reason") or finish
        said["content"] += _delta_text(delta.get("content"))
        said["refusal"] += as_text(delta.get("refusal") or "")
        parts = items_of(delta.get("tool_calls")) or [{"function": delta.get("function_call")}]
        for call in map(fields_of, parts):
            if part := fields_of(call.get("function") or call.get("custom")):
                function = calls.setdefault(str(call.get("index")), {"name": "", "arguments": ""})
                function["name"] += as_text(part.get("name") or "")
                function["arguments"] += as_text(part.get("arguments") or part.get("input") or "")
    made = [{"type": "function", "function": function} for function in calls.values()]
    message = {"role": "assistant", **said, "tool_calls": made}
    kept = ("id", "created", "model", "system_fingerprint", "usage")
    choices = [{"message": message, "finish_reason": finish}]
    return {key: whole.get(key) for key in kept} | {"choices": choices}


def _delta_text(content: Any) -> str:
    """Mistral sends a list of blocks, among them its thinking."""
    blocks = map(fields_of, content) if isinstance(content, list) else [{"text": content}]
    return "".join(as_text(block.get("text") or "") for block in blocks)


def _is_another_completion(chunk: Fields, before: Sequence[Fields]) -> bool:
    """Some servers give every chunk a finish reason, and some end with an empty delta."""
    choice = fields_of(field_of(chunk, "choices.0"))
    delta = fields_of(choice.get("delta"))
    opens = delta.get("role") and not (chunk.get("usage") or choice.get("finish_reason"))
    says_more = any(map(delta.get, ("content", "refusal", "tool_calls", "function_call")))
    return bool(opens or says_more) and not _has_the_last_id(chunk, before, "id")


def _has_the_last_id(chunk: Fields, before: Sequence[Fields], name: str) -> bool:
    return bool(before and chunk.get(name)) and chunk[name] == before[-1].get(name)


def _responses_api(events: Sequence[Fields]) -> Any:
    """Its closing event holds the whole response, unless a service has cut that down."""
    closing = [e for e in events if e.get("type") in ("response.completed", "response.incomplete")]
    last = closing[-1] if closing else {}
    response = fields_of(last.get("response")) | {"object": "response"}
    response |= {"status": "incomplete"} if last.get("type") == "response.incomplete" else {}
    return response | {"output": response.get("output") or _items_from_deltas(events)}


def _items_from_deltas(events: Sequence[Fields]) -> list[Fields]:
    items: list[Fields] = []
    places: dict[str, int] = {}
    for event in events:
        kind, item = str(event.get("type")).removeprefix("response."), fields_of(event.get("item"))
        if kind == "output_text.delta":
            item = {"type": "message", "content": []}
        elif kind == "function_call_arguments.delta":
            item = {"type": "function_call", "name": "tool"}
        elif not kind.startswith("output_item."):
            continue
        key = f"{item.get('type')} {event.get('output_index')}"
        if key not in places or kind == "output_item.added":
            places[key] = len(items)
            items.append(dict(item))
        known, delta = items[places[key]], as_text(event.get("delta") or "")
        if kind == "output_item.done":
            items[places.pop(key)] = item
        elif kind == "output_text.delta":
            text = as_text(field_of(known, "content.0.text") or "") + delta
            known["content"] = [{"type": "output_text", "text": text}]
        elif delta:
            known["arguments"] = as_text(known.get("arguments") or "") + delta
    return [item for item in items if item.get("type") != "message" or item.get("content")]


def _anthropic(events: Sequence[Fields]) -> Fields:
    message: Fields = {"type": "message", "role": "assistant"}
    blocks: dict[str, Fields] = {}
    for event in events:
        message |= fields_of(event.get("message"))
        delta = fields_of(event.get("delta"))
        if event.get("type") == "message_delta":
            message |= delta | {
                "usage": fields_of(message.get("usage")) | fields_of(event.get("usage"))
            }
        elif "content_block" in event or delta:
            block = blocks.setdefault(str(event.get("index")), {"type": "text"})
            block |= fields_of(event.get("content_block"))
            for key in delta.keys() & {"text", "thinking", "partial_json"}:
                block[key] = as_text(block.get(key, "")) + as_text(delta[key])
    for block in blocks.values():
        if arguments := block.pop("partial_json", None):
            block["input"] = arguments
            with suppress(ValueError, RecursionError):  # the token limit may have cut them
                block["input"] = json.loads(arguments)
    return message | {"content": list(blocks.values())}


def _ollama(lines: Sequence[Fields]) -> Fields:
    parts = [fields_of(line.get("message")) or {"content": line.get("response")} for line in lines]
    message = {
        "role": "assistant",
        "content": "".join(as_text(part.get("content") or "") for part in parts),
        "tool_calls": [call for part in parts for call in items_of(part.get("tool_calls"))],
    }
    kept = ("model", "done_reason", "prompt_eval_count", "eval_count")
    return {key: lines[-1].get(key) for key in kept} | {"message": message, "done": True}


def _gemini(chunks: Sequence[Fields]) -> Fields:
    whole: Fields = {}
    candidate: Fields = {}
    parts: list[Any] = []
    for chunk in chunks:
        whole |= chunk
        candidate |= fields_of(field_of(chunk, "candidates.0"))
        parts += items_of(field_of(chunk, "candidates.0.content.parts"))
    return whole | {"candidates": [candidate | {"content": {"parts": parts}}]}


def _is_geminis(chunk: Fields) -> bool:
    marks = ("candidates.0.content.parts", "candidates.0.finishReason", "promptFeedback")
    return any(field_of(chunk, name) is not None for name in marks)


def _is_anthropics(event: Fields) -> bool:
    return event.get("type") == "content_block_delta" or (
        event.get("type") == "message_start" and field_of(event, "message.role") == "assistant"
    )


def _is_the_responses_apis(event: Fields) -> bool:
    return str(event.get("type")).startswith("response.")


def _is_ollamas(line: Fields) -> bool:
    return "done" in line and (isinstance(line.get("message"), dict) or "response" in line)


OPENAI = VendorStream(
    has=lambda e: "delta" in fields_of(field_of(e, "choices.0")),
    owns=lambda e: "choices" in e or ("usage" in e and not extra_response_fields(e)),
    text_fields=("choices.0.delta.content",),
    whole=_openai,
    starts_anew=_is_another_completion,
    ends=lambda e: bool(field_of(e, "choices.0.finish_reason")),
)
_VENDORS = (
    OPENAI,
    VendorStream(
        has=_is_the_responses_apis,
        owns=lambda e: _is_the_responses_apis(e) or e.get("type") == "keepalive",
        text_fields=("delta",),
        whole=_responses_api,
        starts_anew=lambda e, _: _is_the_responses_apis(e),
    ),
    VendorStream(
        has=_is_anthropics,
        owns=lambda e: str(e.get("type")).startswith(("message_", "content_block_", "ping")),
        text_fields=("delta.text",),
        whole=_anthropic,
        starts_anew=lambda e, _: str(e.get("type")).startswith(("message_start", "content_block_")),
    ),
    VendorStream(
        has=_is_ollamas,
        owns=lambda e: "done" in e,
        text_fields=("message.content", "response"),
        whole=_ollama,
        starts_anew=lambda e, _: _is_ollamas(e),
    ),
    VendorStream(
        has=_is_geminis,
        owns=lambda e: _is_geminis(e) or "usageMetadata" in e,
        text_fields=("candidates.0.content.parts.0.text",),
        whole=_gemini,
        starts_anew=lambda e, before: (
            _is_geminis(e) and "responseId" in e and not _has_the_last_id(e, before, "responseId")
        ),
        ends=lambda e: bool(
            field_of(e, "candidates.0.finishReason") or field_of(e, "promptFeedback.blockReason")
        ),
    ),
    VendorStream(
        has=is_ui_event,
        owns=lambda e: "type" in e,
        text_fields=("delta",),
        whole=ui_messages,
        starts_anew=lambda e, _: is_ui_event(e),
        data=ui_data,
    ),
)
