"""Table rows as lines of text: write them readably, and find them again."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_OPENERS = frozenset({"$", "€", "£", "¥", "(", "$(", "($"})
_CLOSERS = frozenset({"%", ")", ")%", "%)"})
# Typesetters give these signs cells of their own, so that the digits line up.
SIGNS = _OPENERS | _CLOSERS

_FOOTNOTES = re.compile(r"(?:\([a-z]\) ?)+")
_YEAR = re.compile(r"(?<![\d,.$])(?:19|20)\d\d(?![\d%]|[,.]\d)")
_AMOUNT = re.compile(r"[-−$€£(]*\d[\d,.]*(?<![,.])[)%]*|\$?[—–-]+")
_UNITS = re.compile(r"\bin (?:thousands|millions|billions)\b", re.IGNORECASE)
_FILLER = re.compile(r"\(\w\)|[|$%)]")
_HEAD_WORDS = 40


class Table(NamedTuple):
    """Offsets into a text: the title and column names, the first row of figures, and the end."""

    head: int
    body: int
    end: int


def join_cells(cells: Iterable[str]) -> str:
    """One typeset row, without spacer cells and with each sign back on its number."""
    joined: list[str] = []
    opener = ""
    for cell in filter(None, map(str.strip, cells)):
        if cell in _OPENERS:
            opener += cell
        elif cell in _CLOSERS and joined and not opener:
            joined[-1] += cell
        elif joined and _FOOTNOTES.fullmatch(cell):
            joined[-1] += f" {cell}"
        else:
            joined.append(opener + cell)
            opener = ""
    return " | ".join([*joined, opener] if opener else joined)


def find_tables(text: str) -> Iterator[Table]:
    """Runs of three or more rows of figures, whether set with bars, spaces or line breaks."""
    head = body = end = rows = 0
    for line in re.finditer(r"[^\n\f]+", text):
        if not _is_row(line[0]):
            continue
        gap = text[end : line.start()]
        if not rows or _starts_anew(gap):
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


def _starts_anew(gap: str) -> bool:
    """Whether what lies between two rows is prose or new column names, and not a row's label."""
    return len(gap) > 220 or "\f" in gap or bool(_UNITS.search(gap)) or len(_YEAR.findall(gap)) > 1


def _head_length(before: str) -> int:
    """The length of the last whole lines of `before` that can be a title and column names."""
    length = words = 0
    for line in reversed(before[-1000:].rpartition("\f")[2].splitlines(keepends=True)):
        words += len(line.replace("|", " ").split())
        if words > _HEAD_WORDS:
            break
        length += len(line)
    return length
