"""Read and write a bundle's files as strict JSON. Writes are atomic, and reads refuse links."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from driftlab.core.errors import BundleError
from driftlab.core.hashing import tag_non_finite

PARTIAL = ".partial"

# ASCII escapes preserve lone surrogates, and stop other readers splitting a line at U+2028.
_compact = json.JSONEncoder(allow_nan=False, separators=(",", ":"), check_circular=False).encode


def json_line(value: Any) -> bytes:
    try:
        return _compact(value).encode() + b"\n"
    except ValueError:
        return _compact(tag_non_finite(value)).encode() + b"\n"


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` only once it is complete and on disk."""
    partial = path.with_name(path.name + PARTIAL)
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    def write(strict: Any) -> None:
        with atomic_write(path) as file:
            parts = json.JSONEncoder(indent=1, allow_nan=False).iterencode(strict)
            file.writelines(map(str.encode, parts))
            file.write(b"\n")

    try:
        write(value)
    # Tagging NaN and infinity copies a large value, so it is done only when needed.
    except ValueError:
        write(tag_non_finite(value))


def write_lines(path: Path, values: Iterable[Any]) -> None:
    with atomic_write(path) as file:
        file.writelines(map(json_line, values))


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode("utf-8", "backslashreplace"))


def require_file(path: Path) -> Path:
    if path.is_symlink() or not path.is_file():
        problem = "is not a plain file" if os.path.lexists(path) else "is missing"
        raise BundleError(f"{path.name} {problem}")
    return path


def read_json(path: Path) -> dict[str, Any]:
    return _parse_object(require_file(path).read_bytes(), path.name)


def read_lines(
    path: Path, *, allow_truncated_end: bool = False
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the location, for error messages, and the JSON object of each line.

    With `allow_truncated_end`, a last line that a crash truncated is skipped.
    """
    with require_file(path).open("rb") as file:
        for number, line in enumerate(file, 1):
            where = f"{path.name} line {number}"
            try:
                yield where, _parse_object(line, where)
            except BundleError:
                if not allow_truncated_end or file.read(1):
                    raise


@contextmanager
def reporting_damage(where: str) -> Iterator[None]:
    """Turn errors caused by malformed content into a `BundleError` that names `where`."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise BundleError(f"{where} is malformed ({type(error).__name__}: {error})") from error


def _parse_object(data: bytes, where: str) -> dict[str, Any]:
    try:
        value = json.loads(data.decode())
    except (ValueError, RecursionError) as error:
        raise BundleError(f"{where} is not valid JSON ({error})") from None
    if not isinstance(value, dict):
        raise BundleError(f"{where} is not a JSON object")
    return value
