"""The log formats of other tools. Each has one module here and one entry in `FORMATS`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from driftlab.files.row import Row
from driftlab.files.rows import read_rows
from driftlab.logs.formats import batch, harness, inspect_logs, mlflow_traces, otel, promptfoo
from driftlab.logs.record import LeftOut, LogRecord


class LogFormat(NamedTuple):
    marker_fields: tuple[str, ...]  # every record of this format has one of these fields
    recognises: Callable[[Row], bool]  # is given a file's first record
    read: Callable[[Iterable[Row]], Iterator[LogRecord | LeftOut]]  # is given the rows of all files


FORMATS = (
    LogFormat(("trace", "spans", "info"), mlflow_traces.recognises, mlflow_traces.read),
    LogFormat(otel.MARKER_FIELDS, otel.recognises, otel.read),
    LogFormat(("eval",), inspect_logs.recognises, inspect_logs.read),
    LogFormat(("evalId", "testIdx", "stats"), promptfoo.recognises, promptfoo.read),
    LogFormat(("custom_id",), batch.recognises, batch.read),
    LogFormat(("conc",), harness.recognises, harness.read),
)
_MARKER_FIELDS = tuple(name for known in FORMATS for name in known.marker_fields)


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
    if (found := format_of(first)) or first.find(replies)[0]:
        return found, chain([first], rows)
    # Read it again without the marker fields. One of them may have made the wrong row look like the
    # header, or made a wrapper object look like a record.
    return None, read_rows(path, replies, others)


def format_of(row: Row) -> LogFormat | None:
    return next((known for known in FORMATS if known.recognises(row)), None)
