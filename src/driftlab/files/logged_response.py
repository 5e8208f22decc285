"""Recognises a provider's response or messages in a log, and has the live reader read them."""

import json
from typing import Any

from driftlab.errors import ProviderError
from driftlab.files.row import as_text
from driftlab.records import Exchange, RawResponse, Step, ToolResult
from driftlab.replies import read_reply

# A trial's steps, and why it has no reply if it has none.
Logged = tuple[tuple[Step, ...], str | None]

_TOOL_ROLES = ("tool", "function")


def failed(reason: str) -> Logged:
    return (Exchange(None),), reason


def logged_responses(value: Any) -> list[Logged] | None:
    """A trial for each reply that `value` holds. None if it is no response, but a reply itself."""
    if isinstance(value, list) and value and all(_is_message(item) for item in value):
        return [_trajectory(value)]
    if not isinstance(value, dict):
        return None
    if isinstance(value.get("body"), dict) and "status_code" in value:  # a line of a batch
        if value["status_code"] != 200:
            return [failed(f"The log gives the status '{value['status_code']}'.")]
        value = value["body"]
    choices = value.get("choices")
    if isinstance(choices, list) and choices and all(map(_is_choice, choices)):
        return [_read("openai", _with_choice(value, number)) for number in range(len(choices))]
    if _is_message(value):
        return [_message(value)]
    if _is_message(value.get("message")) and "done" in value:
        return [_read("ollama", value)]
    if "usageMetadata" in value or _has_parts(value.get("candidates")):
        return [_read("gemini", value)]
    return [_read("openai", value)] if value.get("error") else None


def _trajectory(messages: list[dict[str, Any]]) -> Logged:
    steps: list[Step] = []
    for message in messages:
        content = message.get("content")
        if message["role"] == "assistant":
            found, error = _message(message)
            if error:
                return failed(error)
            steps += found
        elif message["role"] in _TOOL_ROLES:
            steps.append(
                ToolResult(message.get("name") or message.get("tool_name"), as_text(content))
            )
        elif isinstance(content, list):
            results = (b for b in content if isinstance(b, dict) and b.get("type") == "tool_result")
            steps += (ToolResult(None, as_text(block.get("content"))) for block in results)
    if not any(isinstance(step, Exchange) for step in steps):
        return failed("The log holds no message from the assistant.")
    return tuple(steps), None


def _message(message: dict[str, Any]) -> Logged:
    blocks = message.get("content")
    if not isinstance(blocks, list):
        return _read("openai", {"choices": [{"message": message}]})
    blocks = [_block(block) for block in blocks]
    if not message.get("tool_calls"):
        return _read("anthropic", message | {"content": blocks})
    return _read("openai", {"choices": [{"message": message | {"content": blocks}}]})


def _block(block: Any) -> Any:
    """One of a kind that we do not know stays as its JSON, so that a difference in it shows."""
    fields = block if isinstance(block, dict) else {}
    kind = str(fields.get("type", ""))
    if kind in ("text", "tool_use") or "thinking" in kind or kind == "reasoning":
        return block
    said = fields.get("text")
    return {"type": "text", "text": said if isinstance(said, str) else as_text(block)}


def _read(reply_format: str, body: dict[str, Any]) -> Logged:
    try:
        return (Exchange(read_reply(reply_format, RawResponse(json.dumps(body)))),), None
    except ProviderError as error:
        return failed(str(error))


def _with_choice(body: dict[str, Any], number: int) -> dict[str, Any]:
    choice = body["choices"][number]
    one = {**body, "choices": [{"message": {"content": choice.get("text")}} | choice]}
    # Its samples are fresh, though they share an id, and its tokens are counted once.
    return (
        one | {"id": body.get("id") and f"{body['id']}#{number}", "usage": None} if number else one
    )


def _is_message(value: Any) -> bool:
    roles = ("system", "developer", "user", "assistant", *_TOOL_ROLES)
    has_role = isinstance(value, dict) and value.get("role") in roles
    return has_role and not value.keys().isdisjoint(("content", "tool_calls", "function_call"))


def _is_choice(value: Any) -> bool:
    """A reply that is itself JSON may have a field named "choices"."""
    fields = value.keys() if isinstance(value, dict) else set()
    return "message" in fields or ("text" in fields and "finish_reason" in fields)


def _has_parts(candidates: Any) -> bool:
    first = candidates[0] if isinstance(candidates, list) and candidates else None
    return isinstance(first, dict) and isinstance(first.get("content"), dict)
