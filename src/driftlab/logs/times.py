"""Reads when a row of a log was recorded."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from driftlab.files.row import Row, field_key

TIME_FIELDS = (
    *("timestamp", "ts", "created", "created_at", "time", "datetime", "date"),
    *("start_time", "started_at", "request_time", "timestamp_ms"),
)
_KEYS = tuple(map(field_key, TIME_FIELDS))
# Only times from 2001 to 2096 are accepted, so that a duration or count is not taken for one.
_EARLIEST, _LATEST = 1e9, 4e9
_YEAR_FIRST = re.compile(r"^(\d{4})/(\d\d)/")


def row_time(row: Row) -> float | None:
    return next(
        filter(None, (epoch_seconds(row.fields[k]) for k in _KEYS if k in row.fields)), None
    )


def epoch_seconds(value: Any) -> float | None:
    """Parse ISO 8601 (UTC by default), or seconds, ms, µs or ns since the epoch."""
    if not isinstance(value, str | int | float):
        return None
    candidates: list[float] = []
    with suppress(ValueError, OverflowError):
        candidates = [float(value) / unit for unit in (1, 1e3, 1e6, 1e9)]
    if not candidates and isinstance(value, str):
        with suppress(ValueError, OverflowError):
            text = _YEAR_FIRST.sub(r"\1-\2-", value.strip().removesuffix(" UTC"))
            moment = datetime.fromisoformat(text)
            candidates = [moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()]
    return next((seconds for seconds in candidates if _EARLIEST <= seconds < _LATEST), None)
