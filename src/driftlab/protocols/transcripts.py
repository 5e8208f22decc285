"""Parses chat messages as the steps of a trial, matching each tool result to its call."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from driftlab.core.records import Action, Exchange, Step, ToolResult, Usage, UserTurn
from driftlab.files.row import as_text
from driftlab.protocols.messages import chat_messages, content_text, is_tool_use
from driftlab.protocols.replies import read_body, read_message
from driftlab.protocols.reply_parts import Fields, fields_of, items_of, read_usage, refusal_in
from driftlab.protocols.tool_calls import action_of, as_calls, merge_calls, tool_block
from driftlab.protocols.trial_steps import (
    TrialSteps,
    actions_of,
    failed_trial,
    trial_from,
    with_user_fields,
)
from driftlab.protocols.vendor_fields import extra_message_fields, is_only_an_error

_ASIDES = ("reasoning", "step-start", "mcp_list_tools")  # blocks that are no part of a reply
# The second is what OpenAI's Agents SDK sends back for a tool that raised.
_FAILED_TOOL_PREFIXES = ("Error:", "An error occurred while running the tool.")


def read_transcript(messages: list[Fields]) -> TrialSteps:
    """Parse a conversation as one trial. Any opening user messages become its first steps."""
    steps: list[Step] = []
    pending: list[tuple[Any, Action]] = []
    extras: Fields = {}  # the user-added fields of the messages since the last user turn
    for message in messages:
        if message["role"] == "assistant":
            found, error = (
                trial_from(read_body, "openai", message)
                if is_only_an_error(message)
                else read_assistant_message(message)
            )
            if error:
                return failed_trial(error)
            more = extra_message_fields(message)
            extras |= {k: [extras[k], v] if extras.get(k, v) != v else v for k, v in more.items()}
            steps += with_user_fields((found, None), extras)[0]
            pending = _calls_with_ids(message, actions_of(found))
        elif message["role"] == "tool":
            steps.append(_read_tool_result(message, pending))
        elif message["role"] == "user":
            steps.append(UserTurn(content_text(message.get("content"))))
            extras = {}
    if not any(isinstance(step, Exchange) for step in steps):
        return failed_trial("The log holds no message from the assistant.")
    return tuple(steps), None


def _calls_with_ids(message: Fields, actions_made: Sequence[Action]) -> list[tuple[Any, Action]]:
    """Pair the actions with their call ids, in message order. Ids are kept only if all differ."""
    calls = items_of(with_openai_calls(message).get("tool_calls"))
    if len(calls) < 2 or len(calls) != len(actions_made):
        return [(None, action) for action in actions_made]
    actions = map(action_of, calls)
    ids = [call.get("id") for call in calls]
    ids_are_unique = len({str(id_) for id_ in ids if id_}) == len(ids)
    return [
        (id_ if ids_are_unique else None, action) for id_, action in zip(ids, actions, strict=True)
    ]


def _read_tool_result(message: Fields, pending: list[tuple[Any, Action]]) -> ToolResult:
    """Parse a tool message, and remove its call from `pending`, matching by id or else by name."""
    name = message.get("name") or message.get("tool_name") or message.get("function")
    matches = [c for c in pending if c[0] and c[0] == message.get("tool_call_id")] or [
        call for call in pending if name in (None, call[1].name)
    ]
    arguments = None
    if matches:
        pending.remove(matches[0])
        name, arguments = matches[0][1]
    error = message.get("error")
    text = content_text(message.get("content") or fields_of(error).get("message") or error)
    marked = error or message.get("is_error") or message.get("status") == "error"
    return ToolResult(name and str(name), text, arguments, bool(marked) or is_error_text(text))


def is_error_text(result: str) -> bool:
    return result.lstrip().startswith(_FAILED_TOOL_PREFIXES)


def read_assistant_message(message: Fields) -> TrialSteps:
    trial = _read_assistant_message(message)
    return with_usage(trial, message.get("usage_metadata") or message.get("usage"))


def with_usage(trial: TrialSteps, counts: Any) -> TrialSteps:
    """Give a trial the token counts that a framework reports, unless its replies have their own."""
    counts, (steps, error) = fields_of(counts), trial
    replies = [step.reply for step in steps if isinstance(step, Exchange) and step.reply]
    if "input_tokens" not in counts or not replies or any(reply.usage for reply in replies):
        return trial
    total = read_usage([counts.get("input_tokens")], [counts.get("output_tokens")])
    counted = (  # the last reply holds the total
        Exchange(replace(step.reply, usage=total if step.reply is replies[-1] else Usage(0, 0)))
        if isinstance(step, Exchange) and step.reply
        else step
        for step in steps
    )
    return tuple(counted), error


def _read_assistant_message(message: Fields) -> TrialSteps:
    blocks = message.get("content")
    openai_fields = ("tool_calls", "function_call", "finish_reason", "response_metadata")
    is_openais = any(map(message.get, openai_fields)) or refusal_in(message)
    if isinstance(blocks, list) and not is_openais:
        return trial_from(
            read_body, "anthropic", message | {"content": list(map(_normalize_block, blocks))}
        )
    metadata = fields_of(message.get("response_metadata"))  # as in LangChain
    finishes = (
        message.get("finish_reason"),
        fields_of(metadata.get("incomplete_details")).get("reason"),
        *map(metadata.get, ("finish_reason", "stop_reason", "done_reason", "stopReason")),
        metadata.get("normalized_finish_reason"),
    )
    return trial_from(read_message, with_openai_calls(message), *[*filter(None, finishes), None])


def with_openai_calls(message: Fields) -> Fields:
    """Copy the message's tool-use blocks to `tool_calls`, where the OpenAI parser reads them."""
    if not isinstance(message.get("content"), list):
        return message
    blocks = list(map(_normalize_block, message["content"]))
    uses = list(filter(is_tool_use, blocks))
    calls = merge_calls([items_of(message.get("tool_calls")), as_calls(uses)])
    return message | {"content": blocks, "tool_calls": calls}


def _normalize_block(block: Any) -> Any:
    """Normalize a content block. An unknown kind is kept as JSON text, so differences show."""
    fields = fields_of(block := tool_block(block))
    kind = str(fields.get("type", ""))
    if kind == "tool_use" or (kind == "refusal" and fields.get("refusal")):
        return block
    is_aside = kind in _ASIDES or kind.endswith("_tool_result")
    if is_aside or "thinking" in kind or "reasoningContent" in fields:
        return {"type": "thinking" if "thinking" in kind else "aside"}
    text = fields.get("text")
    if (kind == "text" or isinstance(text, str)) and not extra_message_fields(
        fields, "text", "citations"
    ):
        return {"type": "text", "text": text, "phase": fields.get("phase")}
    kept = {key: value for key, value in fields.items() if key not in ("id", "call_id")}
    return {"type": "text", "text": as_text(kept or block)}


def read_samples(
    messages: list[Fields],
    finish: Any,
    response_id: str | None,
    model: str | None,
    usage: Usage | None,
) -> list[TrialSteps]:
    """Return one trial for each message that a trace's span lists as the output of one call."""
    found = []
    for number, message in enumerate(map(as_assistant_message, messages)):
        read = partial(
            read_message,
            served_model=model,
            response_id=f"{response_id}#{number}" if number and response_id else response_id,
            usage=None if number else usage,
        )
        trial = trial_from(read, with_openai_calls(message), message.get("finish_reason", finish))
        found.append(with_user_fields(trial, extra_message_fields(message)))
    return found


def as_assistant_message(message: Fields) -> Fields:
    return (chat_messages([{"content": None} | message | {"role": "assistant"}]) or [message])[-1]
