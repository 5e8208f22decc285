"""The log formats of other tools. Each has one module here and one entry in `FORMATS`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from driftlab.core.errors import DriftlabError
from driftlab.files.row import Row
from driftlab.files.rows import read_rows
from driftlab.logs.formats import (
    batch,
    deepeval,
    harness,
    inspect_logs,
    langfuse,
    langsmith,
    mlflow_traces,
    otel,
    promptfoo,
    ragas,
)
from driftlab.logs.record import LeftOut, LogRecord
from driftlab.protocols.envelopes import RESPONSE_FIELDS


class LogFormat(NamedTuple):
    marker_fields: tuple[str, ...]  # every record of this format has one of these fields
    recognises: Callable[[Row], bool]  # is given a file's first record
    read: Callable[[Iterable[Row]], Iterator[LogRecord | LeftOut]]  # is given the rows of all files


FORMATS = (
    LogFormat(("trace", "spans", "info"), mlflow_traces.recognises, mlflow_traces.read),
    LogFormat(otel.MARKER_FIELDS, otel.recognises, otel.read),
    LogFormat(langfuse.MARKER_FIELDS, langfuse.recognises, langfuse.read),
    LogFormat(langsmith.MARKER_FIELDS, langsmith.recognises, langsmith.read),
    LogFormat(deepeval.MARKER_FIELDS, deepeval.recognises, deepeval.read),
    LogFormat(ragas.MARKER_FIELDS, ragas.recognises, ragas.read),
    LogFormat(("eval",), inspect_logs.recognises, inspect_logs.read),
    LogFormat(("evalId", "testIdx", "stats"), promptfoo.recognises, promptfoo.read),
    LogFormat(("custom_id",), batch.recognises, batch.read),
    LogFormat(("conc",), harness.recognises, harness.read),
)
# Exports of spans that driftlab does not read, each with the fields that tell it. As plain rows,
# their inner steps would pass for trials.
_UNREAD = {
    "Braintrust": ("span_attributes", "root_span_id"),
    "Weave": ("op_name", "trace_id"),
    "Zipkin": ("localEndpoint", "traceId"),
    "Datadog LLM Observability": ("span_id", "start_ns", "meta"),
}
_MARKER_FIELDS = (
    *(name for known in FORMATS for name in known.marker_fields),
    *(names[0] for names in _UNREAD.values()),
)


def open_log(
    path: Path, replies: Sequence[str], others: Sequence[str]
) -> tuple[LogFormat | None, Iterator[Row]]:
    """Return a file's format and rows. The format is None for a plain log.

    `replies` names the fields that may hold the reply, and `others` the other fields to be read.
    """
    if path.suffix.lower() == ".eval":
        rows = inspect_logs.read_archive(path)
    else:
        rows = read_rows(path, (*replies, *_MARKER_FIELDS), others)
    if (first := next(rows, None)) is None:
        return None, rows
    for tool, names in _UNREAD.items():
        if replies == RESPONSE_FIELDS and all(first.find([name])[0] for name in names):
            raise DriftlabError(
                f"{path} is an export of {tool}, which driftlab does not read. Export its spans as "
                "OTLP JSON. Or keep only the root spans, and name the reply with --response-field."
            )
    if (found := format_of(first)) or first.find(replies)[0]:
        return found, chain([first], rows)
    # Read it again without the marker fields. One of them may have made the wrong row look like the
    # header, or made a wrapper object look like a record.
    return None, read_rows(path, replies, others)


def format_of(row: Row) -> LogFormat | None:
    return next((known for known in FORMATS if known.recognises(row)), None)
