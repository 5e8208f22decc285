"""Splits a body of server-sent events, or of JSON lines, into its events."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from driftlab.core.error_messages import is_an_error_message
from driftlab.protocols.reply_parts import fields_of

DONE = "[DONE]"
_LINE_END = re.compile(r"\r\n|\r|\n")
_OPENS_AN_EVENT = re.compile(r"\s*(?:data|event|id|retry|):")
_LAST_EVENTS = (
    *("done", "end", "message_stop", "response.completed", "response.incomplete"),
    *("finish", "RUN_FINISHED"),
)
_ERROR_EVENTS = ("error", "response.failed", "abort", "RUN_ERROR")
_OWN_ERROR = re.compile(r"(?:.*[._-])?(?:error|exception|failed)", re.I)  # a service's name for one
_OF_A_TOOL = re.compile(r"tool|function|\Aresponse\..*(?:call|mcp)", re.I)
_PRINTED_ERROR = re.compile(r"\W{0,4}(?:error|exception|traceback)\b", re.I)


class Event(NamedTuple):
    name: str  # "message" if it has none
    data: str
    value: Any  # the data as JSON, or None if it is not JSON

    @property
    def kinds(self) -> list[str]:
        """Its name, and the kind that its data states."""
        fields = fields_of(self.value)
        return [self.name, *(str(fields.get(key)) for key in ("type", "event"))]

    @property
    def is_last(self) -> bool:
        is_done = self.data.strip() == DONE or fields_of(self.value).get("done") is True
        return is_done or any(kind in _LAST_EVENTS for kind in self.kinds)

    @property
    def is_an_error(self) -> bool:
        return any(kind in _ERROR_EVENTS for kind in self.kinds)

    @property
    def is_of_a_tool(self) -> bool:
        """Whether it tells of a tool, whose error is no error of the stream."""
        return any(map(_OF_A_TOOL.search, self.kinds))

    @property
    def is_only_a_signal(self) -> bool:
        """Whether it is a ping, or marks the end and says nothing more."""
        is_bare = self.data.strip().casefold() in ("", "{}", "null", DONE.casefold(), self.name)
        return self.name == "ping" or (self.is_last and is_bare)


def closing_error(
    body: str, events: Sequence[Event], holds_text: Callable[[Event], bool]
) -> str | None:
    """Return an error that follows a stream's last text. It went on after any earlier one."""
    for event in (event for event in events[::-1] if not event.is_of_a_tool):
        if event.data.startswith("[ERROR]") or any(map(_OWN_ERROR.fullmatch, event.kinds)):
            return event.data or event.name
        if holds_text(event):
            break
        said = event.value if isinstance(event.value, str) else event.data
        if event.name == "message" and not isinstance(event.value, dict) and _is_printed(said):
            return said
    # A crash may print to the body, outside any event. So may a careless server's reply.
    lines = _LINE_END.split(body) if _OPENS_AN_EVENT.match(body) else []
    is_json = any(isinstance(event.value, dict) for event in events)
    stray = [line for line in lines if line and not _OPENS_AN_EVENT.match(line)]
    return stray[-1] if any(map(_is_printed if is_json else is_an_error_message, stray)) else None


def _is_printed(text: str) -> bool:
    return bool(_PRINTED_ERROR.match(text)) or is_an_error_message(text)


def is_only_events(body: str) -> bool:
    """Whether every line is a server-sent event's, and at least one event is complete."""
    if not _OPENS_AN_EVENT.match(body):
        return False
    lines = _LINE_END.split(body)
    are_fields = all(_OPENS_AN_EVENT.match(line) for line in lines if line)
    return are_fields and "" in lines[:-1] and any(line.startswith("data:") for line in lines)


def events_in(body: str) -> tuple[list[Event], bool]:
    """Return the complete events, and whether the body ends with one."""
    body = body.removeprefix("\ufeff")
    lines = _LINE_END.split(body)
    if not _OPENS_AN_EVENT.match(body):
        events = [_event("", line) for line in lines if line.strip()]
        whole = [event for event in events if event.value is not None or event.is_last]
        return whole, len(whole) == len(events)
    events, name, data = [], "", list[str]()
    for line in lines[:-1]:
        key, _, value = line.partition(":")
        if key == "data":
            data.append(value.removeprefix(" "))
        elif key == "event":
            name = value.strip()
        elif not line:
            events += [_event(name, "\n".join(data))] if data or name else []
            name, data = "", []
    # Servers often leave out the blank line after their last marker.
    rest = [*data, *filter(None, [lines[-1].removeprefix("data:")])]
    if rest and rest[-1].strip() == DONE:
        return [*events, _event(name, DONE)], True
    return events, not rest


def _event(name: str, data: str) -> Event:
    value = None
    with suppress(ValueError, RecursionError):
        value = json.loads(data)
    return Event(name or "message", data, value)
