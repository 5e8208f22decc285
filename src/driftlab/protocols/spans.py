"""Parses an exported span: its place in its trace, its times, its error, and what it did."""

from typing import Any, NamedTuple

from driftlab.files.timestamps import epoch_seconds
from driftlab.protocols.reply_parts import Fields, fields_of, items_of, text_of
from driftlab.protocols.span_attributes import attributes_of, first_of
from driftlab.protocols.span_conventions import Operation, operation_of
from driftlab.protocols.tool_calls import NOT_LOGGED


class TraceSpan(NamedTuple):
    trace: str | None
    id: str | None
    parent: str | None
    name: str
    started: float | None
    ended: float | None
    error: str | None
    attributes: Fields
    operation: Operation
    is_input_cut: bool = False  # by one of the tracer's limits


_JSON_INPUTS = (
    *("input.value", "gen_ai.input.messages", "traceloop.entity.input", "mlflow.spanInputs"),
    "langfuse.observation.input",
)


def read_span(span: Fields, resource: Fields) -> TraceSpan:
    attributes = resource | attributes_of(span)
    for event in map(fields_of, items_of(span.get("events"))):  # content may be kept in an event
        attributes = attributes_of(event) | attributes
    span = fields_of(span.get("context")) | span
    parents = (fields_of(reference).get("spanID") for reference in items_of(span.get("references")))
    parent = first_of(span, "parentSpanId", "parent_span_id", "parent_id") or next(parents, None)
    trace = first_of(span, "traceId", "traceID", "trace_id", "context.trace_id")
    id_ = first_of(span, "spanId", "spanID", "span_id", "context.span_id")
    started = first_of(span, "startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime")
    ended = first_of(span, "endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime")
    operation = operation_of(attributes)
    if operation.kind == "tool" and _is_cut_json(operation.inputs):
        operation = operation._replace(inputs=None)
    elif operation.kind != "tool" and _is_cut_json(operation.outputs):
        operation = operation._replace(outputs=NOT_LOGGED, replies=None)
    dropped = first_of(span, "droppedAttributesCount", "dropped_attributes_count")
    return TraceSpan(
        trace=text_of(trace),
        id=text_of(id_),
        parent=text_of(parent),
        name=str(first_of(span, "name", "operationName")),
        started=epoch_seconds(started),
        ended=epoch_seconds(ended),
        error=_error(span, attributes),
        attributes=attributes,
        operation=operation,
        is_input_cut=bool(dropped and operation.is_pieced_together)
        or any(_is_cut_json(attributes.get(key)) for key in _JSON_INPUTS),
    )


def _is_cut_json(value: Any) -> bool:
    starts = isinstance(value, str) and value.startswith(('{"', '[{"'))
    return starts and not value.rstrip().endswith(("}", "]")) and "\n" not in value


def _error(span: Fields, attributes: Fields) -> str | None:
    status = fields_of(span.get("status"))
    codes = (status.get("code"), status.get("status_code"), span.get("status_code"))
    marked = attributes.get("error") is True or attributes.get("error.type")
    marked = marked or attributes.get("langfuse.observation.level") == "ERROR"
    if not (marked or any(code == 2 or str(code).endswith("ERROR") for code in codes)):
        return None
    why = first_of(
        status | span | attributes,
        "exception.message",
        "message",
        "description",
        "langfuse.observation.status_message",
    )
    return str(why or span.get("status_message") or "The span ended in an error.")
