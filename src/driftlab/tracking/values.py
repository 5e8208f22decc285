"""Fits values to what MLflow's stores can hold. The bundle keeps the originals."""

import json
import re
from collections.abc import Mapping
from typing import Any

from driftlab.core.credentials import redact_urls
from driftlab.core.errors import TrackingError
from driftlab.core.hashing import hash_text, tag_non_finite

_LONGEST_PARAM = 500
_LONGEST_CAUSE = 400
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")  # PostgreSQL refuses NUL; UTF-8, surrogates


def storable(value: Any) -> Any:
    match value:
        case str():
            return _UNSTORABLE.sub("\ufffd", value)
        case Mapping():
            return {storable(key): storable(item) for key, item in value.items()}
        case list() | tuple():
            return [storable(item) for item in value]
    return tag_non_finite(value)


def param_value(value: Any) -> str:
    """A long value ends in its hash, so two that differ only after the cut still differ."""
    text = value if isinstance(value, str) else json.dumps(value)
    if len(text) > _LONGEST_PARAM:
        text = f"{text[: _LONGEST_PARAM - 75]}… {hash_text(text)}"
    return str(storable(text))


def param_name(name: str) -> str:
    return re.sub(r"[^\w.\- ]|\.(?=\.)|^\.", "_", storable(name))[:250]


def cause(error: Exception) -> str:
    """An error on one line. MLflow's own may quote a whole page or SQL statement, so it is cut."""
    text = redact_urls(storable(" ".join(str(error).split()))) or type(error).__name__
    return text if isinstance(error, TrackingError) else text[:_LONGEST_CAUSE]
