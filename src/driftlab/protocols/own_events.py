"""Reads what a service's own events hold beside its text: tool calls, an ending and a decision."""

import re
from collections.abc import Sequence

from driftlab.core.dotted_names import field_of, leaf_names
from driftlab.files.row import as_text, field_key
from driftlab.protocols.envelopes import FINISH_FIELDS
from driftlab.protocols.messages import CALL_KEYS
from driftlab.protocols.reply_parts import Fields, fields_of, items_of
from driftlab.protocols.stream_events import Event
from driftlab.protocols.tool_calls import as_calls, openai_call

_FINISH_KEYS = frozenset(map(field_key, FINISH_FIELDS))
# The `field_key` of an event's kind, such as `tool_call` or LangChain's `on_tool_start`.
_CALL_KIND = re.compile(r"(?:on)?(?:tool|function)(?:call|use|invocation)?s?(?:start)?|action")


def is_a_call(event: Event) -> bool:
    return any(_CALL_KIND.fullmatch(field_key(kind)) for kind in event.kinds)


def calls_in(events: Sequence[Event]) -> list[Fields]:
    calls: list[Fields] = []
    in_parts: dict[str, Fields] = {}
    for event in events:
        fields = fields_of(event.value)
        if is_a_call(event):
            inner = fields | fields_of(fields.get("data"))
            listed = next((inner[name] for name in inner if field_key(name) in CALL_KEYS), None)
            calls += as_calls(listed or inner or event.value or event.data)
        elif parts := items_of(fields.get("tool_call_chunks")):  # LangChain's
            for part in map(fields_of, parts):
                if part.get("name") or str(part.get("index")) not in in_parts:
                    calls.append(openai_call(None, part.get("name") or "tool", ""))
                    in_parts[str(part.get("index"))] = calls[-1]["function"]
                in_parts[str(part.get("index"))]["arguments"] += as_text(part.get("args") or "")
        else:
            calls += (
                c for k, v in fields.items() if field_key(k) in CALL_KEYS for c in as_calls(v)
            )
    return calls


def finish_reason_in(objects: Sequence[Fields]) -> str | None:
    for each in reversed(objects):
        if each.get("truncated") is True:
            return "length"
        for name in leaf_names(each):
            if field_key(name.rpartition(".")[2]) in _FINISH_KEYS and field_of(each, name):
                return as_text(field_of(each, name))
    return None


def named_fields_in(objects: Sequence[Fields], keys: Sequence[str]) -> Fields:
    """Return the last value of each field whose `field_key` is among `keys`."""
    return {
        name: value
        for each in objects
        for name, value in each.items()
        if field_key(name) in keys and value is not None
    }
