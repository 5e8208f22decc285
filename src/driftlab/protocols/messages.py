"""Converts the messages that vendors and frameworks log to OpenAI's chat format."""

import ast
import json
import warnings
from contextlib import suppress
from typing import Any

from driftlab.files.limits import too_deep
from driftlab.files.row import as_text, field_key
from driftlab.protocols.pydantic_ai_messages import from_pydantic_ai, is_pydantic_ai_message
from driftlab.protocols.reply_parts import (
    AFTER_COMMENTARY,
    COMMENTARY,
    HOSTED_CALLS,
    NO_PART_OF_A_CALL,
    Fields,
    fields_of,
    hosted_failure,
    items_of,
    sequence_mark,
)
from driftlab.protocols.tool_calls import (
    MESSAGE_CALL_FIELDS,
    NOT_LOGGED,
    as_calls,
    merge_calls,
    openai_call,
    tool_block,
)
from driftlab.protocols.vendor_fields import extra_message_fields

_ROLES = {role: role for role in ("system", "developer", "user", "assistant", "tool")} | {
    "function": "tool",
    "human": "user",
    "ai": "assistant",
    "model": "assistant",
}
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool")
_CONTENT_FIELDS = ("content", "tool_calls", "toolCalls", "function_call", "parts")
CALL_KEYS = frozenset(map(field_key, MESSAGE_CALL_FIELDS))


def parse_if_structured(value: Any) -> Any:
    """Parse a string that holds a list or object. Return any other value unchanged.

    The string may be JSON, or a Python literal as pandas writes into a cell.
    """
    if isinstance(value, str) and (text := value.strip()).startswith(("{", "[")):
        for parse in (json.loads, _from_python):
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                return value if too_deep(found := parse(text)) else found
    return value


def _from_python(text: str) -> Any:
    with warnings.catch_warnings(action="ignore"):  # Python warns of invalid escape sequences
        return json.loads(json.dumps(ast.literal_eval(text)))


def chat_messages(value: Any) -> list[Fields] | None:
    """Convert a list of messages or Responses API items. Return None for any other value."""
    messages: list[Fields] = []
    reply: Fields | None = None  # consecutive items of one response merge into one message
    for item in map(_unserialized, items_of(value)):
        if (part := _response_item(item)) is not None:
            if reply is None:
                messages.append(reply := {"role": "assistant", "content": "", "tool_calls": []})
            if "content" in part:
                was_commentary = reply.pop("phase", None) == COMMENTARY
                reply["content"] += AFTER_COMMENTARY * (was_commentary and "phase" not in part)
            reply |= {
                key: reply[key] + more if key in reply else more for key, more in part.items()
            }
            continue
        if not (found := _convert_message(item)):
            return None
        reply = None
        messages += found
    return messages or None


def _unserialized(item: Any) -> Fields:
    """Unwrap a LangChain message from either of the forms that LangChain saves it in."""
    match item:
        case {"type": str(kind), "data": {"content": _} as data} if (
            kind in _LANGCHAIN_TYPES and len(item) == 2
        ):
            return {**data, "type": kind}
        case {"lc": _, "id": [*_, str(name)], "kwargs": dict(fields)} if "Message" in name:
            return {**fields, "type": name.partition("Message")[0].lower()}
    return fields_of(item)


def _response_item(item: Fields) -> Fields | None:
    """Convert a Responses API output item to message fields, or return None if it is not one."""
    kind, blocks = str(item.get("type")), [fields_of(b) for b in items_of(item.get("content"))]
    if kind == "reasoning" and "summary" in item:
        return {"reasoning": "hidden"}
    if kind == "mcp_list_tools":
        return {}
    kinds = {str(block.get("type")) for block in blocks}
    if kind == "message" and kinds and kinds <= {"output_text", "refusal"}:
        text_fields: Fields = {"content": "".join(as_text(b.get("text") or "") for b in blocks)}
        refusal = "".join(as_text(b.get("refusal") or "") for b in blocks)
        extras = [
            found for each in (item, *blocks) if (found := extra_message_fields(each, "text"))
        ]
        return (
            text_fields
            | ({"refusal": refusal} if refusal else {})
            | ({"fields": extras} if extras else {})
            | ({"phase": COMMENTARY} if item.get("phase") == COMMENTARY else {})
            | ({"finish_reason": "length"} if item.get("status") == "incomplete" else {})
        )
    if kind in (*HOSTED_CALLS, "tool_call", "function_call", "mcp_approval_request") or (
        kind.endswith("_call") and "call_id" in item and "id" in item
    ):
        # A hosted tool's call has no name or arguments field, and its results must be left out.
        rest = {key: value for key, value in item.items() if key not in NO_PART_OF_A_CALL}
        arguments = item.get("arguments", item.get("args", rest))
        target = {key: item[key] for key in ("server_label", "namespace") if item.get(key)}
        if target := target | hosted_failure(item):
            given = parse_if_structured(arguments)
            arguments = target | (given if isinstance(given, dict) else {"input": given})
        call = openai_call(item.get("call_id", item.get("id")), item.get("name") or kind, arguments)
        return {"tool_calls": [call | sequence_mark(item)]}
    return None


def _convert_message(item: Fields) -> list[Fields]:
    """Convert one message. Tool results inside it become separate messages."""
    if str(item.get("type")).endswith("_call_output"):
        return [_tool_message(item.get("call_id"), item.get("output"))]
    if is_pydantic_ai_message(item):
        return from_pydantic_ai(item)
    kind = item.get("type") if item.get("type") in _LANGCHAIN_TYPES else None
    role = _ROLES.get(str(item.get("role") or kind))
    if role is None or item.keys().isdisjoint(_CONTENT_FIELDS):
        return []
    message = _with_merged_calls(item) | {"role": role}
    if not item.get("content") and isinstance(item.get("parts"), list):
        message["content"] = list(map(_part_as_block, message.pop("parts")))
    elif isinstance(item.get("content"), list):
        message["content"] = list(map(_content_block, item["content"]))
    elif calls := [b for b in map(tool_block, items_of(item.get("parts"))) if is_tool_use(b)]:
        message["tool_calls"] = merge_calls([items_of(message.get("tool_calls")), as_calls(calls)])
    blocks = items_of(message.get("content"))
    results = [block for block in blocks if fields_of(block).get("type") == "tool_result"]
    if not results:
        return [message]
    rest = [block for block in blocks if fields_of(block).get("type") != "tool_result"]
    answers = [b | {"role": "tool", "tool_call_id": b.get("tool_use_id")} for b in results]
    return [*answers, message | {"content": rest}] if rest else answers


def _content_block(block: Any) -> Any:
    """Convert a block. LangChain keeps the items of the Responses API among a message's blocks."""
    fields = fields_of(block)
    if fields.get("type") == "server_tool_call":
        extras = fields_of(fields.get("extras"))
        name = extras.get("tool_name", fields.get("name"))
        fields = fields | extras | {"type": "tool_call", "name": name}
    elif (converted := tool_block(block)) is not block:
        return converted
    for call in (_response_item(fields) or {}).get("tool_calls", ()):
        name, arguments = call["function"].values()
        return {"type": "tool_use", "id": call["id"], "name": name, "input": arguments}
    return block


def _with_merged_calls(item: Fields) -> Fields:
    """Return the message with all its tool calls moved to `tool_calls`."""
    candidates = (
        *item.items(),
        *fields_of(item.get("additional_kwargs")).items(),
    )  # as in LangChain
    calls = merge_calls(
        as_calls(parse_if_structured(v)) for k, v in candidates if v and field_key(k) in CALL_KEYS
    )
    hosted = chat_messages(fields_of(item.get("additional_kwargs")).get("tool_outputs")) or ()
    calls += (call for message in hosted for call in items_of(message.get("tool_calls")))
    rest = {key: value for key, value in item.items() if field_key(key) not in CALL_KEYS}
    return {"content": None} | rest | ({"tool_calls": calls} if calls else {})


def is_tool_use(block: Any) -> bool:
    return fields_of(block).get("type") == "tool_use"


def _part_as_block(part: Any) -> Any:
    """Convert an OpenTelemetry or Gemini message part to an Anthropic content block."""
    fields = fields_of(part)
    kind = fields.get("type")
    if answer := fields_of(fields.get("functionResponse") or fields.get("function_response")):
        fields, kind = answer, "tool_call_response"
    id_, name = fields.get("id"), fields.get("name")
    if kind == "tool_call" and "arguments" not in fields:  # logging arguments is opt-in
        return {"type": "tool_use", "id": id_, "name": name, "input": NOT_LOGGED}
    if kind == "tool_call_response":
        result = fields.get("response", fields.get("result"))
        return {"type": "tool_result", "tool_use_id": id_, "name": name, "content": result}
    if kind == "reasoning" or fields.get("thought"):
        return {"type": "thinking"}
    if kind == "text" or (kind is None and fields.get("text") is not None):
        text_fields = {"type": "text", "text": fields.get("text", fields.get("content"))}
        return extra_message_fields(fields) | text_fields
    return tool_block(part)


def _tool_message(id_: Any, content: Any) -> Fields:
    return {"role": "tool", "tool_call_id": id_, "content": content}


def content_text(content: Any) -> str:
    """Return a message's content as text, or as JSON if a block is not text, such as an image."""
    texts = [fields_of(block).get("text") for block in items_of(content)]
    if texts and all(isinstance(text, str) for text in texts):
        return "".join(map(str, texts))
    return "" if content is None else as_text(content)
