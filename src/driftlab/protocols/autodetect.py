"""Detects the format of a logged or returned value, and parses it as trials.

The value may be any vendor's response, a line of a batch, or a list of messages. The parsing itself
is in `replies` for a response, and in `transcripts` for messages.
"""

import re
from typing import Any

from driftlab.files.row import as_text
from driftlab.protocols.messages import chat_messages
from driftlab.protocols.replies import (
    read_body,
    read_choice,
    read_ollama,
    read_responses_message,
)
from driftlab.protocols.reply_parts import Fields, fields_of, items_of
from driftlab.protocols.tool_calls import as_calls
from driftlab.protocols.transcripts import (
    as_assistant_message,
    read_assistant_message,
    read_transcript,
    with_openai_calls,
    with_usage,
)
from driftlab.protocols.trial_steps import TrialSteps, failed_trial, trial_from, with_user_fields
from driftlab.protocols.vendor_fields import (
    RESPONSES_API_FIELDS,
    application_fields,
    extra_message_fields,
    extra_response_fields,
    is_only_an_error,
    service_error,
)

# The fields of a content block. A list with any other field is a JSON reply, compared in full.
_BLOCK_FIELDS = frozenset(
    {"type", "text", "annotations", "citations", "logprobs"}
    | {"id", "index", "name", "input", "caller", "phase"}
)
_CALL_FIELDS = ("tool_calls", "function_call")
_GEMINI_SDK_FIELDS = (
    *("function_call", "finish_reason", "model_version", "response_id", "create_time"),
    *("usage_metadata", "prompt_token_count", "candidates_token_count", "thoughts_token_count"),
)
_GEMINI_CONTAINERS = ("candidates", "content", "parts", "functionCall", "usageMetadata")


def read_any_response(value: Any) -> list[TrialSteps] | None:
    """Return one trial per reply in `value`, or None if it is a bare reply and not a response."""
    if isinstance(value, list):
        return _read_list(value)
    if not isinstance(value, dict):
        return None
    if "status_code" in value and "body" in value:  # the `response` of a batch output line
        if str(value["status_code"]) != "200":
            return [failed_trial(f"The log gives the status '{value['status_code']}'.")]
        return _read_wrapped(value, "body")
    if "custom_id" in value and "response" in value:  # a whole batch output line
        if not value["response"]:
            return read_any_response({"error": value.get("error") or "none sent"})
        return _read_wrapped(value, "response")
    choices = value.get("choices")
    if isinstance(choices, list) and choices and all(map(_is_choice, choices)):
        return [_read_openai_choice(value, number) for number in range(len(choices))]
    if value.get("object") == "response":
        return _read_responses_api(value)
    if (messages := chat_messages([value])) and ("role" in value or _has_a_reply(messages)):
        return [read_transcript(messages)]
    if (messages := chat_messages([value.get("message")])) and "done" in value:
        extras = extra_message_fields(messages[-1]) | _extra_fields(value, "message")
        return [with_user_fields(trial_from(read_ollama, value, messages[-1]), extras)]
    if isinstance(value.get("response"), str) and value.keys() >= {"done", "model"}:
        message = {"content": value["response"]}  # Ollama's /api/generate
        return [
            with_user_fields(
                trial_from(read_ollama, value, message), _extra_fields(value, "response")
            )
        ]
    if "usageMetadata" in value or _has_parts(value.get("candidates")):
        body = _as_gemini_json(value)
        return [
            _read_gemini_candidate(body, n)
            for n in range(len(items_of(body.get("candidates"))) or 1)
        ]
    for key in ("message", "messages"):
        if isinstance(inner := value.get(key), dict | list) and (
            len(value) == 1 or _has_a_reply(chat_messages(items_of(inner) or [inner]) or [])
        ):
            return _read_wrapped(value, key)
    if is_only_an_error(value):
        return [trial_from(read_body, "openai", value)]
    return [failed_trial(as_text(cause))] if (cause := service_error(value)) else None


def _read_wrapped(wrapper: Fields, key: str) -> list[TrialSteps] | None:
    """Parse the response under `key`, and keep the wrapper's user-added fields with it."""
    found = read_any_response(wrapper[key])
    # A vendor's wrapper is a batch line, or has a finish reason next to the message, as in Cohere.
    is_vendor_wrapper = key in ("body", "response") or (
        key == "message" and "finish_reason" in wrapper
    )
    extras = (extra_response_fields if is_vendor_wrapper else application_fields)(
        wrapper, key, *_CALL_FIELDS
    )
    if found and len(found) == 1:
        found = [with_usage(found[0], wrapper.get("usage_metadata") or wrapper.get("usage"))]
    return found and [with_user_fields(each, extras | _calls_in(wrapper)) for each in found]


def _extra_fields(body: Fields, *read: str) -> Fields:
    """Return the fields that were added to a vendor's response, including any tool calls."""
    return extra_response_fields(body, *read) | _calls_in(body)


def _calls_in(body: Fields) -> Fields:
    found = {name: as_calls(body.get(name)) for name in _CALL_FIELDS}
    return {name: [call["function"] for call in calls] for name, calls in found.items() if calls}


def _as_gemini_json(value: Any) -> Any:
    """Undo the Gemini SDK's serialization, which uses snake_case and null for unset fields."""
    if isinstance(value, list):
        return list(map(_as_gemini_json, value))
    if not isinstance(value, dict):
        return value
    found = {}
    for key, inner in value.items():
        if inner is not None:
            name = (
                re.sub(r"_([a-z])", lambda m: m[1].upper(), key)
                if key in _GEMINI_SDK_FIELDS
                else key
            )
            found[name] = _as_gemini_json(inner) if name in _GEMINI_CONTAINERS else inner
    return found


def _read_gemini_candidate(body: Fields, number: int) -> TrialSteps:
    one = items_of(body.get("candidates"))[number : number + 1]
    trial = trial_from(
        read_body, "gemini", body | {"candidates": one} | _sample_overrides(body, number)
    )
    candidate = fields_of(next(iter(one), None))
    parts = map(fields_of, items_of(fields_of(candidate.get("content")).get("parts")))
    # These are parts that the parser skips, such as an image or executed code.
    unread = list(filter(None, (extra_message_fields(part, "text", "thought") for part in parts)))
    return with_user_fields(
        trial,
        _extra_fields(body) | _extra_fields(candidate) | ({"parts": unread} if unread else {}),
    )


def _read_list(items: list[Any]) -> list[TrialSteps] | None:
    if (messages := chat_messages(items)) and ("role" in items[0] or _has_a_reply(messages)):
        return [read_transcript(messages)]
    entries = list(map(fields_of, items))
    blocks = [
        entry for entry in entries if entry.get("type") in ("text", "output_text", "tool_use")
    ]
    if any("toolUse" in entry or "toolCallId" in entry for entry in entries):
        return [read_transcript(chat_messages([{"role": "assistant", "content": items}]) or [])]
    if blocks and all(block.keys() <= _BLOCK_FIELDS for block in blocks):
        return [read_assistant_message({"role": "assistant", "content": items})]
    if items and all(fields_of(e.get("function")).keys() >= {"name", "arguments"} for e in entries):
        return [read_assistant_message({"role": "assistant", "tool_calls": items})]
    return read_any_response({"choices": items})


def _has_a_reply(messages: list[Fields]) -> bool:
    return any(message["role"] == "assistant" for message in messages)


def _read_responses_api(body: Fields) -> list[TrialSteps] | None:
    status = body.get("status") or "completed"
    if status not in ("completed", "incomplete") and not body.get("error"):
        return [failed_trial(f"The log gives the status '{status}'.")]
    messages = chat_messages(body.get("output")) or [{"role": "assistant", "content": ""}]
    if body.get("output") and not chat_messages(body["output"]):
        return None
    if len(messages) > 1:  # an agent's response, which includes tool results
        return [
            with_user_fields(read_transcript(messages), _extra_fields(body, *RESPONSES_API_FIELDS))
        ]
    extras = extra_message_fields(messages[0]) | _extra_fields(body, *RESPONSES_API_FIELDS)
    return [with_user_fields(trial_from(read_responses_message, body, messages[0]), extras)]


def _read_openai_choice(body: Fields, number: int) -> TrialSteps:
    choice = body["choices"][number]
    message = as_assistant_message(
        fields_of(choice.get("message")) or {"content": choice.get("text")}
    )
    one = choice | {"message": with_openai_calls(message)}
    trial = trial_from(read_choice, body | _sample_overrides(body, number), one)
    extras = (
        _extra_fields(body)
        | _extra_fields(choice, "message", "text")
        | extra_message_fields(message)
    )
    return with_user_fields(trial, extras)


def _sample_overrides(body: Fields, number: int) -> Fields:
    """Give each later sample its own id, so it is not taken for a replay, and no token usage."""
    ids = {key: f"{body[key]}#{number}" for key in ("id", "responseId") if body.get(key)}
    return ids | {"usage": None, "usageMetadata": None} if number else {}


def _is_choice(value: Any) -> bool:
    """Whether this is a completion's choice. A JSON reply may have its own "choices" field."""
    fields = fields_of(value)
    message = fields_of(fields.get("message"))
    return "finish_reason" in fields or not message.keys().isdisjoint(
        ("content", "tool_calls", "function_call")
    )


def _has_parts(candidates: Any) -> bool:
    first = candidates[0] if isinstance(candidates, list) and candidates else None
    return isinstance(first, dict) and isinstance(first.get("content"), dict)
