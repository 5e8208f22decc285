"""MLflow traces, as MLflow's JSON or as the table from `mlflow.search_traces()`."""

from collections.abc import Iterable, Iterator
from typing import Any

from driftlab.files.row import Row, field_key
from driftlab.logs.record import LeftOut, LogRecord
from driftlab.logs.requests import request_fields
from driftlab.logs.tracing.traces import Trace, trace_records
from driftlab.protocols.messages import parse_if_structured
from driftlab.protocols.reply_parts import Fields, fields_of, items_of
from driftlab.protocols.spans import read_span

_IDS = ("trace_id", "request_id")
_COLUMNS = (*_IDS, "trace", "spans", "state", "tags", "trace_metadata", "assessments")


def recognises(row: Row) -> bool:
    info, spans = _info_and_spans(row)
    is_mlflow = "mlflow." in str(spans[:1]) or "trace_location" in info
    return is_mlflow and not info.keys().isdisjoint(_IDS)


def read(rows: Iterable[Row]) -> Iterator[LogRecord | LeftOut]:
    return trace_records(map(_record, rows))


def _info_and_spans(row: Row) -> tuple[Fields, list[Any]]:
    """Return the trace's metadata and its spans."""
    record = row.as_written()
    record |= {name: row.fields[key] for name in _COLUMNS if (key := field_key(name)) in row.fields}
    whole = fields_of(parse_if_structured(record.get("trace"))) or record
    if "info" in whole:
        return fields_of(whole["info"]), items_of(fields_of(whole.get("data")).get("spans"))
    return record, items_of(parse_if_structured(record.get("spans")))


def _record(row: Row) -> Trace | LogRecord | LeftOut:
    info, spans = _info_and_spans(row)
    tags = fields_of(parse_if_structured(info.get("tags")))
    metadata = fields_of(
        parse_if_structured(info.get("trace_metadata") or info.get("request_metadata"))
    )
    if tags.keys() >= {"variant", "count", "response_hash"}:
        return LeftOut("driftlab's own traces, which show each distinct reply only once")
    if "mlflow.trace.sourceScorer" in tags:
        return LeftOut("the traces of MLflow's scorers")
    assessed = {
        str(each.get("assessment_name") or each.get("name")): fields_of(
            each.get("feedback") or each.get("expectation")
        ).get("value")
        for each in map(fields_of, items_of(parse_if_structured(info.get("assessments"))))
        if each.get("valid", True)
    }
    named = {"tags": tags, "metadata": metadata, "assessments": assessed}
    source = row.nested(metadata | tags | assessed | row.as_written() | info | named)
    if not spans and not info.keys() & {"state", "status"}:
        raise row.error("this trace has no spans that can be read. Export the traces again.")
    if not spans or (info.get("state") or info.get("status")) == "IN_PROGRESS":
        fields = request_fields(
            parse_if_structured(info.get("request_preview") or info.get("request"))
        )
        fields["case_id"] = None if fields["prompt"] else "no-prompt"
        return LogRecord(
            source, fields | {"error": "The trace is unfinished, or its spans are missing."}
        )
    read_spans = [read_span(fields_of(span), {}) for span in spans]
    return Trace(source, read_spans, assessed.get("expected_response"))
