"""Detects cache hits from HTTP response headers."""

import re
from collections.abc import Mapping

_HIT = re.compile(r"(?:\b|_|refresh)(?:hit|stale|revalidated|updating)\b", re.IGNORECASE)
_TRUE_OR_POSITIVE = re.compile(r"\s*(?:true|yes)\s*$|[\d\s,.]*[1-9]", re.IGNORECASE)
# These headers do not signal a replayed reply: with a prompt cache the model still generates one,
# and Cache-Control only says what may be cached.
_UNRELATED_HEADER = re.compile("prompt|prefix|token|control")


def is_cache_header(name: str) -> bool:
    return "cache" in name.lower() or name.lower() == "age"


def reports_cache_hit(headers: Mapping[str, str]) -> bool:
    return any(_is_hit(name.lower(), str(value)) for name, value in headers.items())


def _is_hit(name: str, value: str) -> bool:
    if not is_cache_header(name) or _UNRELATED_HEADER.search(name):
        return False
    counts_hits = name == "age" or name.endswith(("hit", "hits", "cached", "-age", "from-cache"))
    return bool(_HIT.search(value) or (counts_hits and _TRUE_OR_POSITIVE.match(value)))
