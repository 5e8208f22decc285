"""Restates the messages that vendors and frameworks log as OpenAI's chat messages."""

import ast
import json
import warnings
from contextlib import suppress
from typing import Any

from driftlab.files.limits import too_deep
from driftlab.files.row import as_text, field_key
from driftlab.protocols.reply_parts import Fields, fields_of, items_of
from driftlab.protocols.tool_calls import (
    AT_ONCE,
    NOT_LOGGED,
    as_calls,
    merge_calls,
    openai_call,
    tool_block,
)
from driftlab.protocols.vendor_fields import user_fields

_ROLES = {role: role for role in ("system", "developer", "user", "assistant", "tool")} | {
    "function": "tool",
    "human": "user",
    "ai": "assistant",
    "model": "assistant",
}
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool")
_CONTENTS = ("content", "tool_calls", "toolCalls", "function_call", "parts")
_CALL_KEYS = frozenset(map(field_key, AT_ONCE))
_HOSTED_CALLS = tuple(
    f"{tool}_call"
    for tool in ("web_search", "file_search", "code_interpreter", "image_generation", "mcp", "tool")
)


def parse_if_structured(value: Any) -> Any:
    """The list or object in a text: JSON, or Python's spelling, as pandas writes into a cell.

    Any other value comes back as it is.
    """
    if isinstance(value, str) and (text := value.strip()).startswith(("{", "[")):
        for parse in (json.loads, _from_python):
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                return value if too_deep(found := parse(text)) else found
    return value


def _from_python(text: str) -> Any:
    with warnings.catch_warnings(action="ignore"):  # of escapes that Python does not know
        return json.loads(json.dumps(ast.literal_eval(text)))


def chat_messages(value: Any) -> list[Fields] | None:
    """None unless `value` is a list of nothing but messages, or of the Responses API's items."""
    messages: list[Fields] = []
    reply: Fields | None = None  # the items of one response make one message
    for item in map(fields_of, items_of(value)):
        if (part := _response_item(item)) is not None:
            if reply is None:
                messages.append(reply := {"role": "assistant", "content": "", "tool_calls": []})
            reply |= {
                key: reply[key] + more if key in reply else more for key, more in part.items()
            }
            continue
        if not (found := _messages(item)):
            return None
        reply = None
        messages += found
    return messages or None


def _response_item(item: Fields) -> Fields | None:
    kind, blocks = str(item.get("type")), [fields_of(b) for b in items_of(item.get("content"))]
    if kind == "reasoning" and "summary" in item:
        return {"reasoning": "hidden"}
    if kind == "mcp_list_tools":
        return {}
    kinds = {str(block.get("type")) for block in blocks}
    if kind == "message" and kinds and kinds <= {"output_text", "refusal"}:
        said: Fields = {"content": "".join(as_text(b.get("text") or "") for b in blocks)}
        refusal = "".join(as_text(b.get("refusal") or "") for b in blocks)
        own = [found for each in (item, *blocks) if (found := user_fields(each, "text"))]
        return said | ({"refusal": refusal} if refusal else {}) | ({"fields": own} if own else {})
    if kind in (*_HOSTED_CALLS, "function_call") or (
        kind.endswith("_call") and "call_id" in item and "id" in item
    ):
        # A hosted tool has no name, and what it found is no part of the call.
        outcome = ("type", "id", "call_id", "status", "results", "output", "outputs")
        rest = {key: value for key, value in item.items() if key not in outcome}
        arguments = item.get("arguments", item.get("args", rest))
        if target := {key: item[key] for key in ("server_label", "namespace") if item.get(key)}:
            given = parse_if_structured(arguments)
            arguments = target | (given if isinstance(given, dict) else {"input": given})
        return {
            "tool_calls": [
                openai_call(
                    item.get("call_id", item.get("id")), item.get("name") or kind, arguments
                )
            ]
        }
    return None


def _messages(item: Fields) -> list[Fields]:
    if str(item.get("type")).endswith("_call_output"):
        return [_result(item.get("call_id"), item.get("output"))]
    kind = item.get("type") if item.get("type") in _LANGCHAIN_TYPES else None
    role = _ROLES.get(str(item.get("role") or kind))
    if role is None or item.keys().isdisjoint(_CONTENTS):
        return []
    message = _with_calls(item) | {"role": role}
    if not item.get("content") and isinstance(item.get("parts"), list):
        message["content"] = list(map(_part, message.pop("parts")))
    elif isinstance(item.get("content"), list):
        message["content"] = list(map(tool_block, item["content"]))
    elif calls := [b for b in map(tool_block, items_of(item.get("parts"))) if is_tool_use(b)]:
        message["tool_calls"] = merge_calls([items_of(message.get("tool_calls")), as_calls(calls)])
    blocks = items_of(message.get("content"))
    results = [block for block in blocks if fields_of(block).get("type") == "tool_result"]
    if not results:
        return [message]
    rest = [block for block in blocks if fields_of(block).get("type") != "tool_result"]
    answers = [b | {"role": "tool", "tool_call_id": b.get("tool_use_id")} for b in results]
    return [*answers, message | {"content": rest}] if rest else answers


def _with_calls(item: Fields) -> Fields:
    """With its calls under one name, whichever of its fields hold them."""
    held = (*item.items(), *fields_of(item.get("additional_kwargs")).items())  # LangChain's
    calls = merge_calls(
        as_calls(parse_if_structured(v)) for k, v in held if v and field_key(k) in _CALL_KEYS
    )
    rest = {key: value for key, value in item.items() if field_key(key) not in _CALL_KEYS}
    return {"content": None} | rest | ({"tool_calls": calls} if calls else {})


def is_tool_use(block: Any) -> bool:
    return fields_of(block).get("type") == "tool_use"


def _part(part: Any) -> Any:
    """One of OpenTelemetry's or Gemini's, as one of Anthropic's blocks."""
    fields = fields_of(part)
    kind = fields.get("type")
    if answer := fields_of(fields.get("functionResponse") or fields.get("function_response")):
        fields, kind = answer, "tool_call_response"
    id_, name = fields.get("id"), fields.get("name")
    if kind == "tool_call" and "arguments" not in fields:  # they are recorded only on request
        return {"type": "tool_use", "id": id_, "name": name, "input": NOT_LOGGED}
    if kind == "tool_call_response":
        result = fields.get("response", fields.get("result"))
        return {"type": "tool_result", "tool_use_id": id_, "name": name, "content": result}
    if kind == "reasoning" or fields.get("thought"):
        return {"type": "thinking"}
    if kind == "text" or (kind is None and fields.get("text") is not None):
        said = {"type": "text", "text": fields.get("text", fields.get("content"))}
        return user_fields(fields) | said
    return tool_block(part)


def _result(id_: Any, content: Any) -> Fields:
    return {"role": "tool", "tool_call_id": id_, "content": content}


def content_text(content: Any) -> str:
    """A message's content as text. It stays JSON if a block is not text, as with an image."""
    texts = [fields_of(block).get("text") for block in items_of(content)]
    if texts and all(isinstance(text, str) for text in texts):
        return "".join(map(str, texts))
    return "" if content is None else as_text(content)
