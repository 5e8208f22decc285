"""Lines, tables and paragraphs. No text can add a line of its own, or steer the terminal."""

from collections.abc import Iterable, Iterator, Sequence

from driftlab.reports.safe_text import distinguishable, one_line
from driftlab.reports.wording.run_names import shortened

LISTED = 12  # rows of a table
DETAILED = 3  # cases that get their excerpts
_LONGEST_CELL = 80
_LONGEST_LINE = 3000


def paragraphs(*blocks: Iterable[str]) -> str:
    texts = ("\n".join(one_line(line, _LONGEST_LINE) for line in block) for block in blocks)
    return "\n\n".join(filter(None, texts))


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    columns = [
        [one_line(cell, _LONGEST_LINE) for cell in shortened(column, _LONGEST_CELL)]
        for column in zip(header, *rows, strict=True)
    ]
    widths = [max(map(len, column)) for column in columns]
    lines = zip(*columns, strict=True)
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines] if rows else []


def more(items: Sequence[object], shown: int = LISTED) -> list[str]:
    return [f"and {len(items) - shown:,} more, in the report"] if len(items) > shown else []


def indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)


def pair(titles: Sequence[str], texts: Sequence[str]) -> Iterator[str]:
    """Show two texts one above the other, escaped where they differ but would look alike."""
    quoted = any(text != text.strip() for text in texts)
    for title, text in zip(titles, distinguishable(*texts), strict=True):
        shown = f'"{text}"' if quoted else text or "(empty)"
        yield f"  {title.ljust(max(map(len, titles)))}  {shown}"
