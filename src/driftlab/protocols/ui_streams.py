"""Adds up the events that AG-UI and Vercel's AI SDK send to a browser into a list of messages."""

from collections.abc import Sequence
from typing import Any

from driftlab.files.row import as_text
from driftlab.protocols.reply_parts import Fields, fields_of, items_of
from driftlab.protocols.tool_calls import as_calls, openai_call

_TEXTS = ("text-delta", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_CHUNK")
_CALLS = (
    *("tool-input-start", "tool-input-delta", "tool-input-available", "tool-input-error"),
    *("TOOL_CALL_START", "TOOL_CALL_ARGS", "TOOL_CALL_CHUNK"),
)
_RESULTS = ("tool-output-available", "tool-output-error", "tool-output-denied", "TOOL_CALL_RESULT")
# The events that carry output of another kind. Vercel's also include every type `data-*`.
_DATA = (
    *("source-url", "source-document", "file", "tool-approval-request"),
    *("STATE_SNAPSHOT", "STATE_DELTA", "MESSAGES_SNAPSHOT", "ACTIVITY_SNAPSHOT", "ACTIVITY_DELTA"),
    *("CUSTOM", "RUN_FINISHED"),
)
_IDS_AND_TIMES = (
    *("id", "sourceId", "approvalId", "toolCallId", "messageId", "runId", "threadId"),
    *("timestamp", "rawEvent", "providerMetadata", "usage"),
)


def is_ui_event(event: Fields) -> bool:
    kind = event.get("type")
    is_text, is_a_call = kind in _TEXTS and "delta" in event, kind in _CALLS
    return is_text or (is_a_call and "toolCallId" in event) or kind in ("RUN_STARTED", "start-step")


def ui_data(events: Sequence[Fields]) -> list[Fields]:
    """Return the output that is in no message, such as a state or a cited source."""
    found = []
    for event in events:
        kind = str(event.get("type"))
        if (kind in _DATA or kind.startswith("data-")) and not event.get("transient"):
            kept = {k: v for k, v in event.items() if k not in _IDS_AND_TIMES and v is not None}
            if kind == "MESSAGES_SNAPSHOT":
                kept["messages"] = list(map(_said_in, items_of(event.get("messages"))))
            if (
                kind != "RUN_FINISHED"
                or kept.keys() - {"type", "outcome"}
                or _is_interrupted(event)
            ):
                found.append(kept)
    return found


def ui_messages(events: Sequence[Fields]) -> list[Fields]:
    messages: list[Fields] = []
    calls: dict[str, Fields] = {}
    id_ = ""
    for event in events:
        kind, id_ = event.get("type"), str(event.get("toolCallId") or id_)
        if kind in _RESULTS:
            result = event.get("output", event.get("content", event.get("errorText")))
            calls.pop(id_, None)  # a later call may have the same id
            failed = kind in ("tool-output-error", "tool-output-denied")
            messages.append(
                {"role": "tool", "tool_call_id": id_, "content": result, "is_error": failed}
            )
        elif kind in _TEXTS:
            _open_message(messages)["content"] += as_text(event.get("delta") or "")
        elif kind in _CALLS:
            if id_ not in calls:
                name = event.get("toolName") or event.get("toolCallName") or "tool"
                calls[id_] = openai_call(id_, name, "")
                _open_message(messages)["tool_calls"].append(calls[id_])
            function = calls[id_]["function"]
            function["arguments"] += as_text(event.get("delta", event.get("inputTextDelta")) or "")
            function |= {"arguments": as_text(event["input"])} if "input" in event else {}
        elif reason := event.get("finishReason"):
            said = (message for message in reversed(messages) if message["role"] == "assistant")
            next(said, {})["finish_reason"] = str(reason).replace("-", "_")
    return messages or [{"role": "assistant", "content": ""}]


def _is_interrupted(event: Fields) -> bool:
    outcome = event.get("outcome")
    return fields_of(outcome).get("type", outcome) not in (None, "success")


def _said_in(message: Any) -> Fields:
    fields = fields_of(message)
    calls = [call["function"] for call in as_calls(fields.get("toolCalls"))]
    return {"role": fields.get("role"), "content": fields.get("content"), "calls": calls}


def _open_message(messages: list[Fields]) -> Fields:
    if not messages or messages[-1]["role"] != "assistant":
        messages.append({"role": "assistant", "content": "", "tool_calls": []})
    return messages[-1]
