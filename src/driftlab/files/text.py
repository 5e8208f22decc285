"""Turns a user's file into text: UTF-8, UTF-16 with a byte-order mark, or Windows-1252."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple, TextIO

from driftlab.core.errors import DriftlabError
from driftlab.core.resources import mlflow_run_hint
from driftlab.files.limits import MAX_FILE_BYTES

ZIP, OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"

_EMPTY = (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_LE)
_SIGNATURES = {
    ZIP: "a zip archive or an Office workbook",
    OLD_OFFICE: "an Office document",
    b"\x1f\x8b": "gzip-compressed",
    b"%PDF-": "a PDF",
    b"SQLite format 3\x00": "a SQLite database",
}
_ZEROS = re.compile("\0.?\0", re.DOTALL)
# Nearly any bytes are valid Windows-1252. These are UTF-8, or a word in another script.
_NOT_WESTERN = re.compile(rb"[\xc2\xc3][\x80-\xbf]|[\xe2-\xe8\xf0][\x80-\xbf]{2}|[\xc0-\xff]{5}")

_notes: ContextVar[dict[str, str]] = ContextVar("encoding_notes")


class _Decoded(NamedTuple):
    text: str
    data: bytes  # without its byte-order mark
    encoding: str


@contextmanager
def encoding_notes() -> Iterator[dict[str, str]]:
    """Collect a warning, by file name, for each file read in the block that is not UTF-8.

    If blocks are nested, only the innermost gets the warning.
    """
    token = _notes.set({})
    try:
        yield _notes.get()
    finally:
        _notes.reset(token)


def read_text(path: Path) -> str:
    """Return the file's text, with its line endings unchanged."""
    return decode(read_bytes(path), str(path))


def open_text(path: Path) -> TextIO:
    """Open the text to read by line. It is held as bytes, as a string can be 4 times larger."""
    _, data, encoding = _decode(read_bytes(path), str(path))
    return io.TextIOWrapper(io.BytesIO(data), encoding, newline="")


def decode(data: bytes, name: str) -> str:
    return _decode(data, name).text


def read_bytes(path: Path) -> bytes:
    try:
        require_within_limit(path, path.stat().st_size)
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise unreadable(path, error) from error
    require_within_limit(path, len(data))  # a pipe has no size until it is read
    return data


def require_within_limit(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise DriftlabError(
            f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MB for one file. Split it."
        )


def unreadable(path: Path, error: OSError) -> DriftlabError:
    fix = (isinstance(error, FileNotFoundError) and mlflow_run_hint()) or "Check the path."
    return DriftlabError(f"Cannot read {path}: {error.strerror or error}. {fix}")


def _decode(data: bytes, name: str) -> _Decoded:
    from bs4 import UnicodeDammit

    if data in _EMPTY:  # the library takes an empty result for a failure, and logs a warning
        return _Decoded("", b"", "utf-8")
    for signature, kind in _SIGNATURES.items():
        if data.startswith(signature):
            raise _refusal(name, f"is {kind}, not text")
    # Latin-1 accepts any bytes, so the library never goes on to a declaration in the text or to
    # whichever detector is installed. Ending up there means that nothing before it fitted.
    found = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "latin-1"])
    text, encoding = found.unicode_markup or "", found.original_encoding or "latin-1"
    if (marked := found.detector.sniffed_encoding) not in (None, encoding):
        raise _refusal(name, f"is marked as {marked.upper()}, but is cut short or mixes encodings")
    if "\0" in text and _ZEROS.search(text):
        raise _refusal(name, "is binary, or holds UTF-16 with no byte-order mark")
    if encoding == "latin-1" or (encoding == "windows-1252" and _NOT_WESTERN.search(data)):
        raise _refusal(name, "is not text in one encoding of UTF-8, UTF-16 and Windows-1252")
    if encoding != "utf-8":
        used = encoding.upper() if marked else encoding.title()
        _notes.get({})[name] = f"{name} is not UTF-8, and was read as {used}."
    return _Decoded(text, found.markup, encoding)


def _refusal(name: str, cause: str) -> DriftlabError:
    return DriftlabError(f"{name} {cause}. Save it as UTF-8 text.")
