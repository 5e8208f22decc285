"""Converts tool calls from any log format to OpenAI's format, without ever dropping a call."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from driftlab.core.records import Action
from driftlab.files.row import as_text
from driftlab.protocols.reply_parts import (
    Fields,
    fields_of,
    read_tool_calls,
    sequence_mark,
    text_of,
)
from driftlab.protocols.vendor_fields import is_blank

# Fields that hold the calls of one message, which are unordered.
MESSAGE_CALL_FIELDS = (
    *("tool_calls", "function_call", "tool_call", "function_calls", "invalid_tool_calls"),
    *("tool_use", "tool_uses", "tool_invocations"),
)
# Fields that hold the calls of a whole trial, in order.
CALL_SEQUENCE_FIELDS = (
    *("actions", "intermediate_steps", "tools_called", "called_tools", "tools_used"),
    *("tool_sequence", "tool_names", "tool_trajectory", "predicted_trajectory"),
)
NOT_LOGGED = "[not logged]"

_IDS = ("tool_call_id", "toolCallId", "toolUseId", "call_id", "id")
_NAMES = ("name", "tool", "tool_name", "toolName", "function", "function_name", "action")
_ARGUMENTS = (
    *("arguments", "args", "input", "tool_input", "toolInput", "tool_args", "tool_arguments"),
    *("input_parameters", "inputParameters", "parameters", "params", "kwargs", "action_input"),
)
_WRAPPERS = ("function", "custom", "toolUse", "functionCall", "function_call", "toolInvocation")
_NOT_ARGUMENTS = ("type", "index", "output", "result", "observation", "log", "message_log")
_NO_CALLS = frozenset({"", "false", "0", "0.0", "none", "null", "nan", "na", "n/a", "no", "-"})
_CALL_SYNTAX = re.compile(r"([\w.-]+)\(([^()]*)\)")


def openai_call(id_: Any, name: Any, arguments: Any) -> Fields:
    return {"id": id_, "type": "function", "function": {"name": name, "arguments": arguments}}


def as_calls(value: Any) -> list[Fields]:
    if is_blank(value) or (
        not isinstance(value, dict | list) and as_text(value).strip().lower() in _NO_CALLS
    ):
        return []
    return [as_call(call) for call in (value if isinstance(value, list) else [value])]


def as_call(call: Any) -> Fields:
    """Convert one call. A nameless call is named by its whole content, which must then match."""
    match call:
        case [dict() as action, _]:  # a LangChain step: (action, tool result)
            call = fields_of(action.get("kwargs")) if "lc" in action else action
        case [str() as tool, arguments] if tool:  # driftlab's own trace
            return openai_call(None, tool, arguments)
    if not isinstance(call, dict):
        written = _CALL_SYNTAX.fullmatch(text := as_text(call).strip() or '""')
        return openai_call(None, *(written.groups() if written else (text, None)))
    id_ = next((call[key] for key in _IDS if call.get(key)), None)
    if wrapper := next((key for key in _WRAPPERS if fields_of(call.get(key))), None):
        call = {key: call[key] for key in _ARGUMENTS if key in call} | call[wrapper]
        id_ = id_ or next((call[key] for key in _IDS if call.get(key)), None)
    named = next((key for key in _NAMES if text_of(call.get(key))), None)
    given = [call[key] for key in (*_ARGUMENTS, "parse_error") if not is_blank(call.get(key))]
    if named and (given or not call.keys().isdisjoint(_ARGUMENTS)):
        return openai_call(id_, call[named], given if given[1:] else next(iter(given), {}))
    rest = {k: v for k, v in call.items() if k not in (named, *_NOT_ARGUMENTS, *_IDS)}
    if named:
        return openai_call(id_, call[named], rest)
    kind = {"type": call["type"]} if "type" in call else {}
    return openai_call(id_, as_text(dict(sorted((kind | rest or call).items()))), None)


def action_of(call: Fields) -> Action:
    return read_tool_calls({"tool_calls": [call]})[0]


def merge_calls(call_lists: Iterable[list[Fields]]) -> list[Fields]:
    """Merge the calls from several fields, counting a call once if one field repeats another."""
    found: list[Fields] = []
    for calls in call_lists:
        known = Counter(map(action_of, found))
        for call in calls:
            if known and known[action := action_of(call)]:
                known[action] -= 1
            else:
                found.append(call)
    return found


def tool_block(block: Any) -> Any:
    """Convert a tool call or result block to Anthropic's format. Return other blocks unchanged."""
    fields = fields_of(block)
    kind = str(fields.get("type", ""))
    if kind == "tool-result" or fields_of(fields.get("toolResult")):  # Vercel or Bedrock
        fields = fields_of(fields.get("toolResult")) or fields
        output = fields.get("output", fields.get("result", fields.get("content")))
        marks = (fields.get("status"), fields_of(output).get("type"))
        return {
            "type": "tool_result",
            "tool_use_id": fields.get("toolCallId", fields.get("toolUseId")),
            "name": fields.get("toolName"),
            "content": output,
            "is_error": fields.get("isError") or any(str(m).startswith("error") for m in marks),
        }
    wrapped = any(fields_of(fields.get(key)) for key in _WRAPPERS)
    if wrapped or "toolCallId" in fields or kind.endswith(("tool_use", "tool_call", "tool-call")):
        # Vercel's UI messages put the tool's name in their type.
        call = as_call(fields | {"action": kind.removeprefix("tool-")})
        name, arguments = call["function"].values()
        use = {"type": "tool_use", "id": call["id"], "name": name, "input": arguments}
        return use | sequence_mark(fields)
    return block
