"""Converts values to what MLflow's stores can hold. The bundle keeps the originals."""

import json
import re
from collections.abc import Mapping
from typing import Any

from driftlab.core.credentials import redact_urls
from driftlab.core.errors import TrackingError
from driftlab.core.hashing import hash_text, tag_non_finite

_MAX_PARAM_LENGTH = 500
_MAX_ERROR_LENGTH = 400
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")  # PostgreSQL refuses NUL; UTF-8, surrogates


def storable(value: Any) -> Any:
    """Replace the characters and non-finite numbers that a store would reject, at any depth."""
    match value:
        case str():
            return _UNSTORABLE.sub("\ufffd", value)
        case Mapping():
            return {storable(key): storable(item) for key, item in value.items()}
        case list() | tuple():
            return [storable(item) for item in value]
    return tag_non_finite(value)


def param_value(value: Any) -> str:
    """Return a param's text. A long one is cut and ends in its hash, so it stays distinct."""
    text = value if isinstance(value, str) else json.dumps(value)
    if len(text) > _MAX_PARAM_LENGTH:
        text = f"{text[: _MAX_PARAM_LENGTH - 75]}… {hash_text(text)}"
    return str(storable(text))


def param_name(name: str) -> str:
    return re.sub(r"[^\w.\- ]|\.(?=\.)|^\.", "_", storable(name))[:250]


def error_line(error: Exception) -> str:
    """Describe an error on one line. MLflow's are cut, since they may quote a whole web page."""
    text = redact_urls(storable(" ".join(str(error).split()))) or type(error).__name__
    return text if isinstance(error, TrackingError) else text[:_MAX_ERROR_LENGTH]
