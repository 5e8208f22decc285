"""Format table rows as lines of text, and find the tables in such text."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_PREFIX_SIGNS = frozenset({"$", "€", "£", "¥", "(", "$(", "($"})
_SUFFIX_SIGNS = frozenset({"%", ")", ")%", "%)"})
# Typesetters give these signs cells of their own, so that the digits line up.
SIGNS = _PREFIX_SIGNS | _SUFFIX_SIGNS

_FOOTNOTES = re.compile(r"(?:\([a-z]\) ?)+")
_YEAR = re.compile(r"(?<![\d,.$])(?:19|20)\d\d(?![\d%]|[,.]\d)")
_AMOUNT = re.compile(r"[-−$€£(]*\d[\d,.]*(?<![,.])[)%]*|\$?[—–-]+")
_UNITS = re.compile(r"\bin (?:thousands|millions|billions)\b", re.IGNORECASE)
_FILLER = re.compile(r"\(\w\)|[|$%)]")
_MAX_HEAD_WORDS = 40


class Table(NamedTuple):
    """The offsets in a text of a table's header, its first row of figures, and its end."""

    head: int
    body: int
    end: int


def join_cells(cells: Iterable[str]) -> str:
    """Join a typeset row's cells, dropping spacers and attaching each sign to its number."""
    joined: list[str] = []
    prefix = ""
    for cell in filter(None, map(str.strip, cells)):
        if cell in _PREFIX_SIGNS:
            prefix += cell
        elif cell in _SUFFIX_SIGNS and joined and not prefix:
            joined[-1] += cell
        elif joined and _FOOTNOTES.fullmatch(cell):
            joined[-1] += f" {cell}"
        else:
            joined.append(prefix + cell)
            prefix = ""
    return " | ".join([*joined, prefix] if prefix else joined)


def find_tables(text: str) -> Iterator[Table]:
    """Find runs of three or more rows of figures, separated by bars, spaces or line breaks."""
    head = body = end = rows = 0
    for line in re.finditer(r"[^\n\f]+", text):
        if not _is_row(line[0]):
            continue
        gap = text[end : line.start()]
        if not rows or _separates_tables(gap):
            if rows >= 3:
                yield Table(head, body, end)
            head, body, rows = line.start() - _head_length(gap), line.start(), 0
        end, rows = line.end(), rows + 1
    if rows >= 3:
        yield Table(head, body, end)


def _is_row(line: str) -> bool:
    cells = [cell for cell in line[-80:].split()[-6:] if not _FILLER.fullmatch(cell)]
    amounts = [bool(_AMOUNT.fullmatch(cell)) and not _YEAR.match(cell) for cell in cells]
    return bool(amounts) and amounts[-1] and ("|" in line or all(amounts[-2:]))


def _separates_tables(gap: str) -> bool:
    """Return whether the text between two rows is prose or a new header, not a row label."""
    return len(gap) > 220 or "\f" in gap or bool(_UNITS.search(gap)) or len(_YEAR.findall(gap)) > 1


def _head_length(before: str) -> int:
    """Return the length of the last whole lines of `before` that could be a table's header."""
    length = words = 0
    for line in reversed(before[-1000:].rpartition("\f")[2].splitlines(keepends=True)):
        words += len(line.replace("|", " ").split())
        if words > _MAX_HEAD_WORDS:
            break
        length += len(line)
    return length
