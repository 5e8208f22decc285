"""Parses a time as logs and traces write it."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

# Only times from 2001 to 2096 are accepted, so that a duration or count is not taken for one.
_EARLIEST, _LATEST = 1e9, 4e9
_YEAR_FIRST = re.compile(r"^(\d{4})/(\d\d)/")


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
