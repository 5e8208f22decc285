"""Hashes and canonical JSON, as docs/bundle-format.md specifies them."""

import hashlib
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import rfc8785

from driftlab.core.json_numbers import LongDecimal

_TAG = "$driftlab:"
_SAFE_INTEGER = 2**53 - 1
_ESCAPES = {code: f"\\u{code:04x}" for code in range(0x20)} | {
    ord(raw): f"\\{letter}" for raw, letter in zip('"\\\b\t\n\f\r', '"\\btnfr', strict=True)
}


def hash_bytes(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def hash_text(text: str) -> str:
    return hash_bytes(text.encode("utf-8", "surrogatepass"))


def hash_json(value: Any) -> str:
    return hash_text(canonical_json(value))


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()


def short_hash(digest: str) -> str:
    """Return the first ten digits of a hash, for display."""
    return digest.removeprefix("sha256:")[:10]


def canonical_json(value: Any) -> str:
    """Serialize as RFC 8785 JSON, with tagged strings for numbers that it cannot represent.

    The rfc8785 library rejects lone surrogates, which servers do send, so it is used only for
    numbers, booleans and null.
    """
    match value:
        case str():
            return _quoted(f"{_TAG}str:{value}" if value.startswith(_TAG) else value)
        case Mapping():
            keys = sorted(value, key=lambda key: key.encode("utf-16-be", "surrogatepass"))
            return "{" + ",".join(f"{_quoted(k)}:{canonical_json(value[k])}" for k in keys) + "}"
        case list() | tuple():
            return "[" + ",".join(map(canonical_json, value)) + "]"
        case LongDecimal():  # only in a reply's answer, which is not hashed
            return value.written
        case float() if not math.isfinite(value):
            return _quoted(f"{_TAG}float:{value}")
        case int() if abs(value) > _SAFE_INTEGER:
            return _quoted(f"{_TAG}int:{value}")
    return rfc8785.dumps(value).decode()


def tag_non_finite(value: Any) -> Any:
    """Replace NaN and infinities with tagged strings, so that `value` is strict JSON."""
    match value:
        case float() if not math.isfinite(value):
            return f"{_TAG}float:{value}"
        case Mapping():
            return {key: tag_non_finite(item) for key, item in value.items()}
        case list() | tuple():
            return [tag_non_finite(item) for item in value]
    return value


def _quoted(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'
