"""OpenTelemetry span exports: OTLP JSON, Tempo, Jaeger, or one span per record."""

from collections.abc import Iterable, Iterator
from itertools import chain

from driftlab.files.cases import PROMPT_FIELDS
from driftlab.files.row import Row, field_key
from driftlab.logs.record import LeftOut, LogRecord
from driftlab.logs.tracing.traces import trace_records, traces_of
from driftlab.protocols.envelopes import RESPONSE_FIELDS
from driftlab.protocols.reply_parts import Fields, fields_of, items_of
from driftlab.protocols.span_attributes import attributes_of
from driftlab.protocols.spans import TraceSpan, read_span

_WRAPPERS = ("resourceSpans", "batches", "scopeSpans", "instrumentationLibrarySpans", "spans")
_NON_TRACE_SIGNALS = ("resourceLogs", "resourceMetrics")
_SPAN_IDS = ("span_id", "context.span_id")
MARKER_FIELDS = (*_WRAPPERS, *_NON_TRACE_SIGNALS, *_SPAN_IDS, "attributes")
_CONTAINER_KEYS = frozenset(map(field_key, (*_WRAPPERS, "trace", "result")))
_PLAIN_LOG_KEYS = frozenset(
    map(field_key, (*PROMPT_FIELDS, *RESPONSE_FIELDS, "messages", "case_id"))
)


def recognises(row: Row) -> bool:
    if not _PLAIN_LOG_KEYS.isdisjoint(row.fields):
        return False
    first = next(_spans(row.as_written(), {}), None)
    return bool(row.find(_NON_TRACE_SIGNALS)[0] or (first and (first.started or first.attributes)))


def read(rows: Iterable[Row]) -> Iterator[LogRecord | LeftOut]:
    first = next(rest := iter(rows))
    spans = ((row, s) for row in chain([first], rest) for s in _spans(row.as_written(), {}))
    if not (traces := traces_of(spans)):
        raise first.error(
            "these are OpenTelemetry's logs or metrics. Give its traces, with the messages "
            "recorded on the spans."
        )
    yield from trace_records(traces)


def _spans(holder: Fields, resource: Fields) -> Iterator[TraceSpan]:
    """Yield the spans inside `holder`, through any depth of wrapper objects."""
    keys = set(map(field_key, holder)) | set(map(field_key, fields_of(holder.get("context"))))
    resource = resource | attributes_of(fields_of(holder.get("resource")))
    if keys & {"spanid", "contextspanid"}:
        yield read_span(holder, resource)
        return
    for key, inner in holder.items():
        if field_key(key) in _CONTAINER_KEYS:
            for item in items_of(inner) or [inner]:
                yield from _spans(item, resource) if isinstance(item, dict) else ()
