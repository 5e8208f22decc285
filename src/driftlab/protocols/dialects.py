"""How each vendor's request declares tools and continues a conversation.

The assistant's message is sent back exactly as received, with any thinking blocks and signatures.
`driftlab verify` checks stored requests against these rules, so increment `REPLY_RULES` when they
change.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from driftlab.core.errors import DriftlabError
from driftlab.core.records import Action, Tool, ToolResult
from driftlab.protocols.reply_parts import (
    Fields,
    call_in,
    fields_of,
    is_a_call,
    items_of,
    read_actions,
    sequence_mark,
)

_NO_PARAMETERS = {"type": "object", "properties": {}}


class ToolCall(NamedTuple):
    id: str | None
    action: Action
    given: Any  # the arguments as received: a JSON value, or JSON text


CallResults = Sequence[tuple[ToolCall, ToolResult]]


def encode(body: Mapping[str, Any]) -> str:
    try:
        text = json.dumps(body, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        raise DriftlabError(
            f"The request cannot be written as JSON ({error}). Check provider.params."
        ) from error
    # UTF-8 cannot encode a lone surrogate, but its Python escape is also a valid JSON escape.
    return text.encode("utf-8", "backslashreplace").decode()


def without_none(**fields: Any) -> Fields:
    return {name: value for name, value in fields.items() if value is not None}


class Dialect:
    """OpenAI's chat completions format. Subclasses override what other vendors do differently."""

    history = "messages"  # the request field that holds the conversation

    def offer(self, tools: Sequence[Tool]) -> list[Fields]:
        """Return the value of the request's `tools` field."""
        return [{"type": "function", "function": _tool_declaration(t, "parameters")} for t in tools]

    def user(self, text: str) -> Fields:
        return {"role": "user", "content": text}

    def assistant(self, response: str) -> Fields:
        """Extract the assistant's message from a response body, to send back as history."""
        return {"role": "assistant", **_parse_json(response)["choices"][0]["message"]}

    def echoed(self, turn: Fields) -> list[Fields]:
        """Return what the history gains from an assistant's turn."""
        return [turn]

    def calls(self, turn: Fields) -> list[ToolCall]:
        """Return the tool calls of an assistant message, in their original order."""
        calls = items_of(turn.get("tool_calls")) or filter(None, [turn.get("function_call")])
        return [
            _tool_call(call.get("id"), call.get("function", call), "arguments") for call in calls
        ]

    def results(self, answered: CallResults) -> list[Fields]:
        """Return the messages that give tool results back to the model."""
        return [without_none(role="tool", tool_call_id=c.id, content=r.result) for c, r in answered]


class _Responses(Dialect):
    """OpenAI's Responses API. A turn is a list of items, its reasoning among them."""

    history = "input"

    def offer(self, tools: Sequence[Tool]) -> list[Fields]:
        # Unless it is told otherwise, this API makes a tool strict, and chat completions do not.
        return [
            {
                "type": "function",
                **_tool_declaration(tool, "parameters"),
                "strict": bool(tool.strict),
            }
            for tool in tools
        ]

    def assistant(self, response: str) -> Fields:
        return {"output": _parse_json(response)["output"]}

    def echoed(self, turn: Fields) -> list[Fields]:
        return list(turn["output"])

    def calls(self, turn: Fields) -> list[ToolCall]:
        calls = filter(is_a_call, map(fields_of, turn["output"]))
        own = (call for call in calls if not sequence_mark(call))  # the vendor has run the others
        return [_tool_call(call.get("call_id"), call_in(call), "arguments") for call in own]

    def results(self, answered: CallResults) -> list[Fields]:
        return [
            {"type": "function_call_output", "call_id": call.id, "output": result.result}
            for call, result in answered
        ]


class _Text(Dialect):
    """The format of a plug-in whose response body is the reply text."""

    def assistant(self, response: str) -> Fields:
        return {"role": "assistant", "content": response}


class _Watsonx(Dialect):
    def assistant(self, response: str) -> Fields:
        turn = super().assistant(response)
        for function in (fields_of(c.get("function")) for c in items_of(turn.get("tool_calls"))):
            if function.get("arguments") is None:  # watsonx may omit them, yet requires them back
                function["arguments"] = "{}"
        return turn


class _Ollama(Dialect):
    def assistant(self, response: str) -> Fields:
        return {"role": "assistant", **_parse_json(response)["message"]}

    def results(self, answered: CallResults) -> list[Fields]:
        return [
            without_none(role="tool", tool_name=c.action.name, tool_call_id=c.id, content=r.result)
            for c, r in answered
        ]


class _Anthropic(Dialect):
    def offer(self, tools: Sequence[Tool]) -> list[Fields]:
        return [_tool_declaration(tool, "input_schema") for tool in tools]

    def assistant(self, response: str) -> Fields:
        return {"role": "assistant", "content": _parse_json(response)["content"]}

    def calls(self, turn: Fields) -> list[ToolCall]:
        blocks = (block for block in turn["content"] if fields_of(block).get("type") == "tool_use")
        return [_tool_call(block.get("id"), block, "input") for block in blocks]

    def results(self, answered: CallResults) -> list[Fields]:
        blocks = [
            without_none(
                type="tool_result", tool_use_id=c.id, content=r.result, is_error=r.failed or None
            )
            for c, r in answered
        ]
        return [{"role": "user", "content": blocks}]


class _Gemini(Dialect):
    history = "contents"

    def offer(self, tools: Sequence[Tool]) -> list[Fields]:
        if strict := next((tool.name for tool in tools if tool.strict), None):
            raise DriftlabError(f"Gemini has no strict tools. Remove `strict` from {strict}.")
        # Gemini's `parameters` field accepts only a subset of JSON Schema.
        declared = [_tool_declaration(tool, "parametersJsonSchema") for tool in tools]
        return [{"functionDeclarations": declared}]

    def user(self, text: str) -> Fields:
        return {"role": "user", "parts": [{"text": text}]}

    def assistant(self, response: str) -> Fields:
        return {"role": "model", **_parse_json(response)["candidates"][0]["content"]}

    def calls(self, turn: Fields) -> list[ToolCall]:
        calls = (p["functionCall"] for p in turn["parts"] if "functionCall" in fields_of(p))
        return [_tool_call(call.get("id"), call, "args") for call in calls]

    def results(self, answered: CallResults) -> list[Fields]:
        def part(call: ToolCall, result: ToolResult) -> Fields:
            response = {"error" if result.failed else "output": result.result}
            return {
                "functionResponse": without_none(
                    id=call.id, name=call.action.name, response=response
                )
            }

        return [{"role": "user", "parts": [part(*pair) for pair in answered]}]


# The keys are `reply_format` values.
DIALECTS: Mapping[str, Dialect] = {
    "openai": Dialect(),
    "responses": _Responses(),
    "text": _Text(),
    "watsonx": _Watsonx(),
    "ollama": _Ollama(),
    "anthropic": _Anthropic(),
    "gemini": _Gemini(),
}


def _tool_declaration(tool: Tool, schema_field: str) -> Fields:
    given = tool.parameters or _NO_PARAMETERS
    schema = {schema_field: given if "type" in given else {"type": "object", **given}}
    return without_none(
        name=tool.name, description=tool.description, **schema, strict=tool.strict or None
    )


def _tool_call(id_: str | None, call: Fields, arguments: str) -> ToolCall:
    return ToolCall(id_, read_actions([call], arguments)[0], call.get(arguments))


def _parse_json(response: str) -> Any:
    return json.loads(response.removeprefix("\ufeff"))
