"""Reads JSON Lines, JSON arrays, and objects that wrap one array."""

import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, TextIO

from driftlab.core.json_numbers import WrittenFloat
from driftlab.files.limits import MAX_DEPTH, TOO_DEEP, too_deep
from driftlab.files.row import field_key, row_error

# Files joined with `cat` keep their byte-order marks, and DOS tools end a file with Ctrl-Z.
_BLANK = " \t\r\n\ufeff\x1a"
_SPACE = re.compile(f"(?:[{_BLANK}]+|(?:#|//).*)*")
_BETWEEN = re.compile(f"[{_BLANK},:]*")


def json_value(text: str, path: Path) -> Any:
    """Parse a JSON file that holds one value."""
    return with_plain_floats(_decode(text.strip("\x1a"), path, 1))


def parse_json_setting(text: str) -> Any:
    """Parse JSON that was typed as a setting. Raise `ValueError` with the cause if invalid."""
    try:
        return json.loads(json.dumps(_check_depth(_DECODER.decode(text), text), allow_nan=False))
    except (ValueError, RecursionError) as error:
        raise ValueError(_describe(error)) from None


def with_plain_floats(value: Any) -> Any:
    """Return a copy of `value` with each `WrittenFloat` as an ordinary float."""
    return json.loads(json.dumps(value))


def json_records(file: TextIO, path: Path, keys: Collection[str]) -> Iterator[tuple[int, Any]]:
    """Yield each record with its line number. A file with one record a line is streamed."""
    by_line = None
    for number, line in enumerate(file, 1):
        if not (line := line.strip(_BLANK)) or line.startswith(("#", "//")):
            continue
        if by_line is None and not (by_line := _is_one_record(line, keys)):
            file.seek(0)
            yield from _records_in_document(re.sub("\r\n?", "\n", file.read()), path, keys)
            return
        yield number, _decode(line.removesuffix(","), path, number)


def _is_one_record(line: str, keys: Collection[str]) -> bool:
    try:
        value = _DECODER.decode(line.removesuffix(","))
    except (ValueError, RecursionError):
        return False
    return not isinstance(value, list) and _records_key(value, keys) is None


def _records_key(value: Any, keys: Collection[str]) -> str | None:
    """Return the key that holds the records, in an object like `{"v": 1, "cases": [...]}`."""
    if not isinstance(value, dict) or any(field_key(key) in keys for key in value):
        return None
    lists = [key for key, item in value.items() if isinstance(item, list) and item]
    lists = [
        key
        for key in lists
        if field_key(key) in ("cases", "prompts")
        or (isinstance(first := value[key][0], dict) and any(field_key(k) in keys for k in first))
    ]
    return lists[0] if len(lists) == 1 else None


def _records_in_document(text: str, path: Path, keys: Collection[str]) -> Iterator[tuple[int, Any]]:
    line, counted, position = 1, 0, 0
    while (position := _skip(_SPACE, text, position)) < len(text):
        try:
            value, end = _DECODER.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            start = getattr(error, "lineno", line + text.count("\n", counted, position))
            raise row_error(path, start, _describe(error)) from error
        if (key := _records_key(value, keys)) is not None:
            position = _item_starts(text, position, 2 * len(value))[2 * list(value).index(key) + 1]
            value = value[key]
        records = value if isinstance(value, list) else [value]
        starts = _item_starts(text, position, len(value)) if records is value else [position]
        for start, record in zip(starts, records, strict=True):
            line, counted = line + text.count("\n", counted, start), start
            if too_deep(record):
                raise row_error(path, line, TOO_DEEP)
            yield line, record
        position = end


def _item_starts(text: str, opening: int, count: int) -> list[int]:
    """Return the offsets of the items of a valid array, or the keys and values of an object."""
    starts, position = [], opening + 1
    for _ in range(count):
        starts.append(_skip(_BETWEEN, text, position))
        position = _PLAIN_DECODER.raw_decode(text, starts[-1])[1]
    return starts


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _decode(text: str, path: Path, first_line: int) -> Any:
    try:
        return _check_depth(_DECODER.decode(text), text)
    except (ValueError, RecursionError) as error:
        raise row_error(
            path, first_line + getattr(error, "lineno", 1) - 1, _describe(error)
        ) from error


def _check_depth(value: Any, text: str) -> Any:
    if text.count("{") + text.count("[") > MAX_DEPTH and too_deep(value):
        raise ValueError(TOO_DEEP)
    return value


def _describe(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        reason = error.msg.removesuffix(" at").removesuffix(" starting")
        before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
        if before.endswith(",") and after.startswith(("]", "}")):
            reason = f"a comma before the closing {after[0]}"
        return f"not valid JSON ({reason}, column {error.colno}). Fix or remove it."
    return TOO_DEEP if isinstance(error, RecursionError) else str(error)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        for key, item in pairs:
            if item != value[key]:
                raise ValueError(f"an object has two values for '{key}'. Remove one.")
    return value


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=WrittenFloat)
_PLAIN_DECODER = json.JSONDecoder()
