"""Turns a user's file into text, whichever common encoding it was saved in."""

import codecs
import io
import re
from pathlib import Path
from typing import BinaryIO, TextIO

from driftlab.errors import DriftlabError

# UTF-32 comes first, since its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_SIGNATURES = {
    b"PK\x03\x04": "a zip archive or an Office workbook",
    b"\xd0\xcf\x11\xe0": "an Office document",
    b"\x1f\x8b": "gzip-compressed",
    b"%PDF-": "a PDF",
    b"SQLite format 3\x00": "a SQLite database",
}
_SAMPLE = 65_536
_CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")
# Python leaves five bytes of Windows-1252 undefined, which Windows reads as Latin-1.
_WINDOWS_1252 = "".join(bytes([b]).decode("cp1252", "ignore") or chr(b) for b in range(256))
_STRAY_BYTES = {0xDC00 + b: _WINDOWS_1252[b] for b in range(0x80, 0x100)}


def read_text(path: Path) -> str:
    """The file's text, with its line endings as they are."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from error
    return decode(data, str(path))


def open_text(path: Path) -> TextIO:
    """The same text as `read_text`, to read by line. UTF-8 is streamed, at any size."""
    try:
        with path.open("rb") as file:
            streamable = path.is_file() and _is_plain_utf8(file, str(path))
        if streamable:
            return path.open(encoding="utf-8-sig", newline="")
    except OSError as error:
        raise unreadable(path, error) from error
    return io.StringIO(read_text(path), newline="")


def unreadable(path: Path, error: OSError) -> DriftlabError:
    return DriftlabError(f"Cannot read {path}: {error.strerror or error}. Check the path.")


def decode(data: bytes, name: str) -> str:
    """Read UTF-8, UTF-16 (with or without a mark), marked UTF-32 or Windows-1252."""
    for signature, kind in _SIGNATURES.items():
        if data.startswith(signature):
            raise DriftlabError(f"{name} is {kind}, not text. Save it as UTF-8 text.")
    encoding = None
    for mark, marked in _MARKS:
        if data.startswith(mark):
            data, encoding = data[len(mark) :], marked
            break
    encoding = encoding or _unmarked_encoding(data[:_SAMPLE])
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding != "utf-8":
            raise DriftlabError(
                f"{name} is cut short or is not text: byte {error.start} is not valid "
                f"{encoding.upper()}. Save it again as UTF-8."
            ) from error
        text = _decode_legacy(data, name)
    sample = text[:_SAMPLE]
    if len(_CONTROL.findall(sample)) > max(2, len(sample) // 50):
        raise _not_text(name)
    return text


def _is_plain_utf8(file: BinaryIO, name: str) -> bool:
    decoder = codecs.getincrementaldecoder("utf-8-sig")()
    try:
        sample = file.read(_SAMPLE)
        start = decoder.decode(sample)
        while block := file.read(16 * _SAMPLE):
            decoder.decode(block)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        return False
    return decode(start.encode(), name) == start


def _unmarked_encoding(sample: bytes) -> str:
    """In UTF-16, each ASCII character leaves a zero byte, always on the same side."""
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if max(even, odd) > max(len(sample) // 25, 4 * min(even, odd)):
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"


def _decode_legacy(data: bytes, name: str) -> str:
    escaped = data.decode("utf-8", "surrogateescape")
    strays = len(re.findall("[\udc80-\udcff]", escaped))
    if len(re.findall("[^\x00-\x7f\udc80-\udcff]", escaped)) > strays:
        # UTF-8 with a few bytes pasted in from Windows: reading it all as Windows-1252
        # would garble every character that is right.
        return escaped.translate(_STRAY_BYTES)
    # Western text has an accent here and there. Whole words of high bytes are another script.
    in_words = sum(map(len, re.findall(rb"[\x80-\x9f\xa1-\xff]{4,}", data)))
    if in_words > max(7, strays // 2):
        raise _not_text(name)
    return codecs.charmap_decode(data, "strict", _WINDOWS_1252)[0]


def _not_text(name: str) -> DriftlabError:
    return DriftlabError(
        f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 text."
    )
