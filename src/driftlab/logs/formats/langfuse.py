"""Langfuse's observations, or its traces with theirs, as its API and its exports give them."""

from collections.abc import Iterable, Iterator
from typing import Any

from driftlab.core.records.trials import CALLS_LEFT_OUT
from driftlab.files.row import Row
from driftlab.files.timestamps import epoch_seconds
from driftlab.logs.record import LeftOut, LogRecord
from driftlab.logs.tracing.traces import trace_records, traces_of
from driftlab.protocols.messages import parse_if_structured
from driftlab.protocols.reply_parts import fields_of, items_of
from driftlab.protocols.span_conventions import langfuse_operation
from driftlab.protocols.spans import TraceSpan

MARKER_FIELDS = ("observations", "parentObservationId")
_OF_A_TRACE = ("id", "name", "input", "output")


def recognises(row: Row) -> bool:
    is_a_trace = isinstance(_listed(row), list) and all(row.find([n])[0] for n in _OF_A_TRACE)
    return is_a_trace or any(map(_is_an_observation, _observations(row) or [row]))


def read(rows: Iterable[Row]) -> Iterator[LogRecord | LeftOut]:
    spans: list[tuple[Row, TraceSpan]] = []
    for row in rows:
        spans += ((row, span) for span in _spans(row))
        if _listed(row) and not _observations(row):
            yield LeftOut(f"{CALLS_LEFT_OUT}, as the export lists their observations only by id")
    yield from trace_records(traces_of(spans))


def _is_an_observation(row: Row) -> bool:
    return all(row.find([name])[0] for name in ("start_time", "trace_id", "type", "id"))


def _listed(row: Row) -> Any:
    return parse_if_structured(row.find(["observations", "trace.observations"])[1])


def _observations(row: Row) -> list[Row]:
    return [row.nested(each) for each in items_of(_listed(row)) if isinstance(each, dict)]


def _spans(row: Row) -> Iterator[TraceSpan]:
    if _is_an_observation(row):
        yield _span(row, row.label("trace_id"), None)
        return
    trace = row.nested(fields_of(row.find(["trace"])[1]) or row.as_written())
    id_, inner = trace.label("id"), _observations(row)
    root = _span(trace, id_, None)._replace(id=f"trace {id_}")
    spans = [_span(each, id_, root.id) for each in inner]
    if root.operation.outputs is not None or not inner:
        # The trace's own input and output are the application's. Its error is on an observation.
        outermost = (s for s in spans if s.parent == root.id and s.operation.kind == "app")
        yield root._replace(error=next((span.error for span in outermost if span.error), None))
    yield from spans


def _span(row: Row, trace: str | None, root: str | None) -> TraceSpan:
    def cell(*names: str) -> Any:
        return row.find(names)[1] if row.text(*names) else None

    fields = {name: cell(name) for name in ("type", "input", "output")}
    fields |= {
        "model": cell("model", "provided_model_name"),
        "parameters": cell("model_parameters"),
    }
    has_failed = row.label("level") == "ERROR"
    return TraceSpan(
        trace=trace,
        id=row.label("id"),
        parent=row.label("parent_observation_id") or root,
        name=row.label("name") or "",
        started=epoch_seconds(cell("start_time", "timestamp")),
        ended=epoch_seconds(cell("end_time")),
        error=(row.text("status_message") or "It ended in an error.") if has_failed else None,
        attributes={name: cell(name) for name in ("metadata", "session_id", "user_id", "version")},
        operation=langfuse_operation(fields),
    )
