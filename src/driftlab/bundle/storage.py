"""Reads and writes a bundle's files: strict JSON, atomic replacement, and no links followed."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from driftlab.core.errors import BundleError
from driftlab.core.hashing import tag_non_finite

PARTIAL = ".partial"

# ASCII escapes carry lone surrogates, and keep U+2028 from splitting a line for other readers.
_compact = json.JSONEncoder(allow_nan=False, separators=(",", ":"), check_circular=False).encode


def json_line(value: Any) -> bytes:
    try:
        return _compact(value).encode() + b"\n"
    except ValueError:
        return _compact(tag_non_finite(value)).encode() + b"\n"


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole and on disk."""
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
    except ValueError:  # tagging copies the value, which is large, so only where it is needed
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
    return _object(require_file(path).read_bytes(), path.name)


def read_lines(path: Path, *, torn_end: bool = False) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each line, with its place for messages. `torn_end` drops a last line cut short by a crash."""
    with require_file(path).open("rb") as file:
        for number, line in enumerate(file, 1):
            where = f"{path.name} line {number}"
            try:
                yield where, _object(line, where)
            except BundleError:
                if not torn_end or file.read(1):
                    raise


@contextmanager
def reporting_damage(where: str) -> Iterator[None]:
    """Report content of the wrong shape as damage at `where`."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise BundleError(f"{where} is malformed ({type(error).__name__}: {error})") from error


def _object(data: bytes, where: str) -> dict[str, Any]:
    try:
        value = json.loads(data.decode())
    except (ValueError, RecursionError) as error:
        raise BundleError(f"{where} is not valid JSON ({error})") from None
    if not isinstance(value, dict):
        raise BundleError(f"{where} is not a JSON object")
    return value
