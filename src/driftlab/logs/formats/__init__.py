"""The logs of other tools. Each format is a module here, and a row of the table."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from driftlab.files.row import Row
from driftlab.files.rows import read_rows
from driftlab.logs.formats import batch, harness, inspect_logs, mlflow_traces, otel, promptfoo
from driftlab.logs.record import LeftOut, LogRecord


class LogFormat(NamedTuple):
    marks: tuple[str, ...]  # each of its records has one of these fields
    recognises: Callable[[Row], bool]  # a file's first record
    read: Callable[[Iterable[Row]], Iterator[LogRecord | LeftOut]]  # the records of all its files


FORMATS = (
    LogFormat(("trace", "spans", "info"), mlflow_traces.recognises, mlflow_traces.read),
    LogFormat(otel.MARKS, otel.recognises, otel.read),
    LogFormat(("eval",), inspect_logs.recognises, inspect_logs.read),
    LogFormat(("evalId", "testIdx", "stats"), promptfoo.recognises, promptfoo.read),
    LogFormat(("custom_id",), batch.recognises, batch.read),
    LogFormat(("conc",), harness.recognises, harness.read),
)
_MARKS = tuple(mark for known in FORMATS for mark in known.marks)


def open_log(
    path: Path, replies: Sequence[str], others: Sequence[str]
) -> tuple[LogFormat | None, Iterator[Row]]:
    """A file's records, and their format unless each is a plain row with one of `replies`."""
    if path.suffix.lower() == ".eval":
        rows = inspect_logs.read_archive(path)
    else:
        rows = read_rows(path, (*replies, *_MARKS), others)
    if (first := next(rows, None)) is None:
        return None, rows
    if (found := format_of(first)) or first.find(replies)[0]:
        return found, chain([first], rows)
    # A field that is named like a mark may have passed for a header, or kept a wrapper closed.
    return None, read_rows(path, replies, others)


def format_of(row: Row) -> LogFormat | None:
    return next((known for known in FORMATS if known.recognises(row)), None)
