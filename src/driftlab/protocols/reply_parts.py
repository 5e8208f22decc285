"""Parses the parts that vendors' responses have in common, tolerating values of any type."""

import json
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from typing import Any

from driftlab.core.errors import ProviderError
from driftlab.core.hashing import canonical_json
from driftlab.core.records import Action, Token, Usage
from driftlab.core.records.steps import HOSTED_FAILURE

Fields = dict[str, Any]

# The `phase` of what a model of the Responses API says on the way to its answer.
COMMENTARY, AFTER_COMMENTARY = "commentary", "\n\n"

NO_PART_OF_A_CALL = (
    "type",
    "id",
    "call_id",
    "status",
    "results",
    "output",
    "outputs",
    "approval_request_id",
    "container_id",
    "fingerprint",
)
HOSTED_CALLS = tuple(
    f"{tool}_call"
    for tool in ("web_search", "file_search", "code_interpreter", "image_generation", "mcp")
)
MCP_TOOL_USE = "mcp_tool_use"  # Anthropic's block for a call that it made itself
_IN_SEQUENCE = "in_sequence"
_FIELDS_OF_ARGUMENTLESS_CALL = frozenset({"name", "id", "type", "index"})


class NoReplyError(Exception):
    """A response body holds no reply.

    `kind` is the `ProviderError` to raise for it, which is fatal if every call would fail this way.
    """

    def __init__(self, problem: str, kind: type[ProviderError] = ProviderError) -> None:
        super().__init__(f"The response holds no reply: {problem}.")
        self.kind = kind


def read_content(content: Any) -> str:
    if isinstance(content, list):
        texts = []
        for before, block in pairwise([{}, *_text_blocks(content)]):
            ends_commentary = before.get("phase") == COMMENTARY and block.get("phase") != COMMENTARY
            texts += [AFTER_COMMENTARY] * ends_commentary + [block.get("text")]
    else:
        texts = [] if content is None else [content]
    try:
        return "".join(texts)  # type: ignore[arg-type]
    except TypeError:
        raise NoReplyError("its content is not text") from None


def ends_in_commentary(message: Fields) -> bool:
    return [message, *_text_blocks(message.get("content"))][-1].get("phase") == COMMENTARY


def refusal_in(message: Fields) -> str:
    holders = [message, fields_of(message.get("additional_kwargs"))]  # the latter is LangChain's
    holders += map(fields_of, items_of(message.get("content")))
    return "".join(text_of(each.get("refusal")) or "" for each in holders)


def _text_blocks(content: Any) -> list[Fields]:
    return [block for block in map(fields_of, items_of(content)) if block.get("type") == "text"]


def read_tool_calls(message: Fields) -> tuple[Action, ...]:
    calls = []
    for call in map(fields_of, items_of(message.get("tool_calls"))):
        function = fields_of(call.get("function", call))
        calls.append(function | {_IN_SEQUENCE: True} if _IN_SEQUENCE in call else function)
    return read_actions(calls or filter(None, [message.get("function_call")]), "arguments")


def sequence_mark(item: Fields) -> Fields:
    """Mark the call in an item or a block if the vendor has run it, so that its place counts."""
    is_hosted = item.get("type") in (*HOSTED_CALLS, "program", MCP_TOOL_USE) or _IN_SEQUENCE in item
    return {_IN_SEQUENCE: True} if is_hosted else {}


def is_a_call(item: Fields) -> bool:
    """Whether a Responses API item calls a tool, asks for leave to, or failed to reach one."""
    kind = str(item.get("type"))
    is_unreached = kind == "mcp_list_tools" and bool(item.get("error"))
    return kind.endswith(("_call", "_approval_request")) or kind == "program" or is_unreached


def call_in(item: Fields) -> Fields:
    """Read a Responses API item as a call. A hosted tool's own fields stand for its arguments."""
    rest = {key: value for key, value in item.items() if key not in NO_PART_OF_A_CALL}
    is_hosted = item["type"] != "function_call"
    # An MCP call's arguments are JSON text, which `task.ignore_fields` could not reach.
    if is_hosted and isinstance(rest.get("arguments"), str):
        with suppress(ValueError, RecursionError):
            if isinstance(given := json.loads(rest["arguments"]), dict):
                rest = {k: v for k, v in rest.items() if k not in ("arguments", "name")} | given
    arguments = rest | hosted_failure(item) if is_hosted else item.get("arguments")
    name = ".".join(map(str, filter(None, (item.get("namespace"), item.get("name")))))
    return {"name": name or item["type"], "arguments": arguments}


def hosted_failure(item: Fields) -> Fields:
    """Return what to add to the arguments of a call that the vendor ran, if it failed."""
    return dict([HOSTED_FAILURE]) if item.get("status") == "failed" or item.get("error") else {}


def read_actions(calls: Iterable[Any], arguments: str) -> tuple[Action, ...]:
    """Return the calls with a `sequence_mark` in their order, and then the others, sorted."""
    in_sequence, parallel = list[Action](), list[Action]()
    for call in map(fields_of, calls):
        # An unreadable call must not be treated as having no arguments, or it would always agree.
        if not text_of(call.get("name")) or (
            arguments not in call and call.keys() - _FIELDS_OF_ARGUMENTLESS_CALL
        ):
            raise NoReplyError("it has a tool call of a form that driftlab does not know")
        found = in_sequence if _IN_SEQUENCE in call else parallel
        found.append(Action(str(call["name"]), _canonical_arguments(call.get(arguments))))
    return (*in_sequence, *sorted(parallel))


def _canonical_arguments(given: Any) -> str:
    try:
        return canonical_json(json.loads(given or "{}") if isinstance(given, str) else given or {})
    except (ValueError, RecursionError):
        return str(given)


def read_usage(
    inputs: Iterable[Any],
    outputs: Iterable[Any],
    cached: Any = None,
    reasoning: Any = None,
    written: Any = None,
) -> Usage | None:
    def total(values: Iterable[Any]) -> int | None:
        counts = [value for value in values if type(value) is int and 0 <= value < 2**48]
        return sum(counts) if counts else None

    usage = Usage(
        total(inputs), total(outputs), total([cached]), total([reasoning]), total([written])
    )
    return None if usage.input_tokens is None and usage.output_tokens is None else usage


def read_tokens(entries: Any) -> tuple[Token, ...] | None:
    """Parse token log probabilities. One bad entry gives None, as a gap would shift positions."""
    tokens = []
    for entry in items_of(entries):
        if (chosen := _token_and_logprob(entry)) is None:
            return None
        top = filter(None, map(_token_and_logprob, items_of(entry.get("top_logprobs"))))
        tokens.append(Token(*chosen, tuple(sorted(top, key=lambda pair: -pair[1]))))
    return tuple(tokens) or None


def _token_and_logprob(entry: Any) -> tuple[str, float] | None:
    if not isinstance(entry, dict):
        return None
    token, logprob = entry.get("token"), entry.get("logprob")
    if isinstance(token, str) and isinstance(logprob, int | float) and abs(logprob) < 1e300:
        return token, float(logprob)
    return None


def read_notices(*sources: Any) -> tuple[str, ...]:
    items = (item for s in sources if s for item in (s if isinstance(s, list) else [s]))
    texts = (text_of(item.get("message") if isinstance(item, dict) else item) for item in items)
    return tuple(text for text in texts if text)


def text_of(value: Any) -> str | None:
    """Return a string or number as text, and None for the empty string or any other type."""
    is_scalar = isinstance(value, str | int | float) and not isinstance(value, bool)
    return (str(value) or None) if is_scalar else None


def fields_of(value: Any) -> Fields:
    return value if isinstance(value, dict) else {}


def items_of(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
