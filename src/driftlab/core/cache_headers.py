"""Reads the response headers in which a cache says that it answered."""

import re
from collections.abc import Mapping

_HIT = re.compile(r"(?:\b|_|refresh)(?:hit|stale|revalidated|updating)\b", re.IGNORECASE)
_YES = re.compile(r"\s*(?:true|yes)\s*$|[\d\s,.]*[1-9]", re.IGNORECASE)
# A prompt cache still generates the reply, and these others only say what may be cached.
_NO_REPLAY = re.compile("prompt|prefix|token|control")


def is_about_a_cache(name: str) -> bool:
    return "cache" in name.lower() or name.lower() == "age"


def reports_cache_hit(headers: Mapping[str, str]) -> bool:
    return any(_is_hit(name.lower(), str(value)) for name, value in headers.items())


def _is_hit(name: str, value: str) -> bool:
    if not is_about_a_cache(name) or _NO_REPLAY.search(name):
        return False
    counts_hits = name == "age" or name.endswith(("hit", "hits", "cached", "-age", "from-cache"))
    return bool(_HIT.search(value) or (counts_hits and _YES.match(value)))
