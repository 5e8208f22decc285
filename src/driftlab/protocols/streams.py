"""Joins a service's server-sent events, or its JSON lines, into the responses that they carry."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from driftlab.core.dotted_names import field_of, leaf_names
from driftlab.core.errors import ProviderError, ReplyNotFoundError
from driftlab.core.phrases import clipped, some_of
from driftlab.core.records import RawResponse
from driftlab.files.row import as_text
from driftlab.protocols import own_events
from driftlab.protocols.reply_parts import Fields, fields_of
from driftlab.protocols.returned_errors import why_failed
from driftlab.protocols.returned_format import ReturnedFormat
from driftlab.protocols.stream_events import Event, closing_error, events_in, is_only_events
from driftlab.protocols.vendor_streams import VendorStream, vendor_of

_JSON_LINES = ("x-ndjson", "ndjson", "jsonl", "x-jsonlines", "jsonlines")
STREAM_TYPES = ("text/event-stream", *(f"application/{name}" for name in _JSON_LINES))
_NEXT_JSON_LINE = re.compile(r"\}\r?\n\{")
_BROKE_OFF = "The stream broke off before its end."


class JoinedStream(NamedTuple):
    responses: list[Any]  # one for each model call, or else the service's own reply
    calls: list[Fields]  # that the service's own events add to a vendor's
    fields: Fields  # that count beside the reply's text


def is_stream(raw: RawResponse, form: ReturnedFormat) -> bool:
    """A server may give a stream any media type, so the form of its body decides too."""
    return _is_declared(raw, form) or _has_the_form_of_a_stream(raw.body)


def joined_stream(raw: RawResponse, form: ReturnedFormat) -> JoinedStream | None:
    """Return None for a body that is no stream, or only looks like one and has no known text."""
    try:
        return _joined(raw, form) if is_stream(raw, form) else None
    except ReplyNotFoundError:
        if _is_declared(raw, form):
            raise
        return None


def _is_declared(raw: RawResponse, form: ReturnedFormat) -> bool:
    has_its_type = raw.headers.get("content-type") in STREAM_TYPES and form.heeds_media_type
    return has_its_type or bool(form.stream_field)


def _joined(raw: RawResponse, form: ReturnedFormat) -> JoinedStream:
    events, is_whole = events_in(raw.body)
    objects, name = _objects(events), form.stream_field or form.reply_field
    vendor = vendor_of(objects)

    def holds_text(event: Event) -> bool:
        return vendor.owns(fields_of(event.value)) if vendor else any(_texts([event], name))

    failed = (
        e for e in events if e.is_an_error or (why_failed(e.value, form) and not e.is_of_a_tool)
    )
    errors = (event.data or event.name for event in failed)
    if error := next(errors, None) or closing_error(raw.body, events, holds_text):
        raise ProviderError(f"The stream reports an error: {clipped(error, 300)}")
    if not is_whole:
        raise ProviderError(_BROKE_OFF)
    responses = _responses_in(events, vendor) if vendor else []
    fields = own_events.named_fields_in(objects, form.decision)
    if vendor and name in ("", *vendor.text_fields):
        own = [e for e in events if not (e.is_only_a_signal or vendor.owns(fields_of(e.value)))]
        # As with a whole response, all that the service adds counts unless the text is named.
        rest = [e.value or e.data for e in own if not (name or own_events.is_a_call(e))]
        rest += vendor.data(objects)
        fields |= {"events": rest} if rest else {}
        return JoinedStream(list(map(vendor.whole, responses)), own_events.calls_in(own), fields)
    texts, calls = _texts(events, name), own_events.calls_in(events)
    if not texts and not all(event.is_only_a_signal for event in events):
        raise _text_not_found(events, name)
    if not vendor and _lacks_its_end(events, name):
        raise ProviderError(_BROKE_OFF)
    text, finish = "".join(texts), own_events.finish_reason_in(objects)
    message = {"role": "assistant", "content": text, "tool_calls": calls, "finish_reason": finish}
    fields.pop(name, None)
    return JoinedStream([message if calls or finish else text], [], fields)


def has_text(start: RawResponse, stream_field: str) -> bool:
    """Whether any of the reply's text is in the start of a stream."""
    events = events_in(start.body)[0]
    vendor = None if stream_field else vendor_of(_objects(events))
    return any(any(_texts(events, n)) for n in (vendor.text_fields if vendor else [stream_field]))


def has_end_marker(raw: RawResponse) -> bool:
    return any(event.is_last for event in events_in(raw.body)[0])


def _has_the_form_of_a_stream(body: str) -> bool:
    if body.startswith("{") and _NEXT_JSON_LINE.search(body):
        return vendor_of(_objects(events_in(body)[0])) is not None
    return is_only_events(body)


def _responses_in(events: Sequence[Event], vendor: VendorStream) -> list[list[Fields]]:
    """Split the events by model call, as an agent passes several on. Each must reach its end."""
    responses: list[list[Fields]] = [[]]
    has_ended = False
    for event in events:
        is_an_object = isinstance(event.value, dict)
        if is_an_object and has_ended and vendor.starts_anew(event.value, responses[-1]):
            responses.append([])
            has_ended = False
        responses[-1] += [event.value] if is_an_object and vendor.owns(event.value) else []
        has_ended |= event.is_last or (is_an_object and vendor.ends(event.value))
    responses = list(filter(None, responses))
    # A service may close the stream as usual after a model call that broke off.
    have_ends = {any(map(vendor.ends, response)) for response in responses}
    if not has_ended or len(have_ends) > 1:
        raise ProviderError(_BROKE_OFF)
    return responses


def _lacks_its_end(events: Sequence[Event], name: str) -> bool:
    """Whether text follows the last end marker, or the stream says only that it is not done."""
    if ends := [at for at, event in enumerate(events) if event.is_last]:
        return any(_texts(events[ends[-1] + 1 :], name))
    return any(each.get("done") is False for each in _objects(events))


def _text_not_found(events: Sequence[Event], name: str) -> ReplyNotFoundError:
    fields = some_of(dict.fromkeys(n for each in _objects(events) for n in leaf_names(each)), 20)
    names = some_of(dict.fromkeys(event.name for event in events), 10)
    cause = f"No event of the stream has {name!r}" if name else "The stream's text may be anywhere"
    return ReplyNotFoundError(
        f"{cause}. Set provider.stream_field to one of its fields ({fields or 'none'}), or to "
        f"the name of the events whose data is the text ({names})."
    )


def _objects(events: Sequence[Event]) -> list[Fields]:
    return [event.value for event in events if isinstance(event.value, dict)]


def _texts(events: Sequence[Event], name: str) -> list[str]:
    """Return the field `name` of each event, or else the data of the events of that name.

    With no name, the text is the data of all events, provided that none is a JSON object.
    """
    said = [event for event in events if not event.is_only_a_signal]
    found = [field_of(each, name) for each in _objects(said)] if name else []
    if texts := [as_text(text) for text in found if text is not None]:
        return texts
    if not name and _objects(said):
        return []
    said = [event for event in said if name in ("", event.name)]
    are_quoted = all(isinstance(event.value, str) for event in said)
    return [event.value if are_quoted else event.data for event in said]
