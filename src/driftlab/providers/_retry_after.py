"""Reads how long a server asks us to wait before the next attempt."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime

_RETRY_DELAY = re.compile(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"')
_DURATION = re.compile(r"(\d+(?:\.\d+)?)(ms|s|m|h)")
_UNIT_S = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_WINDOW_S = 60.0
# A reset that is larger than these is a Unix timestamp, and not a duration.
_EPOCH_S, _EPOCH_MS = 1e9, 1e12


def retry_delay(status: int, headers: Mapping[str, str], body: str) -> float | None:
    """Return the seconds to wait, or None if the server does not say."""
    stated = explicit_retry_delay(headers, body)
    return _until_reset(headers) if stated is None and status == 429 else stated


def explicit_retry_delay(headers: Mapping[str, str], body: str) -> float | None:
    delay = _RETRY_DELAY.search(body)
    after = headers.get("retry-after", "")
    for value, scale in (
        (headers.get("retry-after-ms", ""), 1000),
        (after, 1),
        (delay[1] if delay else "", 1),
    ):
        with suppress(ValueError):
            if math.isfinite(seconds := float(value) / scale):
                return max(seconds, 0.0)
    with suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(after).timestamp() - time.time(), 0.0)
    return None


def _until_reset(headers: Mapping[str, str]) -> float | None:
    """Return the seconds until the exhausted rate limit resets, from its headers."""
    exhausted, suspected = [], []
    for name, value in headers.items():
        if "ratelimit" in name and "reset" in name and (seconds := _seconds(value)):
            remaining = headers.get(name.replace("reset", "remaining"))
            if remaining == "0":
                exhausted.append(seconds)
            elif remaining is None or "token" in name:  # some tokens may be left, but too few
                suspected.append(min(seconds, _WINDOW_S))
    return max(exhausted or suspected, default=None)


def _seconds(reset: str) -> float | None:
    """Return the seconds until `reset` ("6m0s", seconds or a timestamp), or None if past."""
    try:
        if re.fullmatch(f"({_DURATION.pattern})+", reset):
            seconds = sum(float(n) * _UNIT_S[unit] for n, unit in _DURATION.findall(reset))
        elif "T" in reset:
            seconds = datetime.fromisoformat(reset).timestamp() - time.time()
        elif (seconds := float(reset)) > _EPOCH_S:
            seconds = (seconds / 1000 if seconds > _EPOCH_MS else seconds) - time.time()
    except (ValueError, OverflowError):
        return None
    return seconds if 0 < seconds < math.inf else None
