"""Reads when a row of a log was recorded."""

from driftlab.files.row import Row, field_key
from driftlab.files.timestamps import epoch_seconds

TIME_FIELDS = (
    *("timestamp", "ts", "created", "created_at", "time", "datetime", "date"),
    *("start_time", "started_at", "request_time", "timestamp_ms"),
)
_KEYS = tuple(map(field_key, TIME_FIELDS))


def row_time(row: Row) -> float | None:
    return next(
        filter(None, (epoch_seconds(row.fields[k]) for k in _KEYS if k in row.fields)), None
    )
