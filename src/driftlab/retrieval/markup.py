"""Extract the visible text of EDGAR HTML or inline XBRL."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from lxml import etree

from driftlab.retrieval.table_text import SIGNS, join_cells

_HIDDEN_TAGS = frozenset({"script", "style", "title", "template", "ix:header", "ix:hidden"})
_BLOCK = re.compile(
    "p|div|br|hr|h[1-6]|li|ul|ol|d[ltd]|table|caption|center|blockquote|pre|page|section|article"
    "|header|footer|address|figcaption"
)
_HIDDEN_STYLE = re.compile(r"display\s*:\s*none", re.IGNORECASE)
_INDENTED = re.compile(r"(?:padding|margin)-left\s*:\s*[1-9]", re.IGNORECASE)
_SPACE = re.compile(r"\s+")


def html_text(html: str) -> str:
    """Return the visible text, with one line per paragraph and per table row."""
    # Parser events have no depth limit, but a tree does. Old filings that never close their
    # <font> tags exceed it, and the rest of their text would be silently lost.
    page = _TextCollector()
    parser = etree.HTMLParser(target=page, encoding="utf-8", huge_tree=True)  # type: ignore[arg-type]
    parser.feed(html.encode("utf-8", "replace"))
    parser.close()
    return page.close()


@dataclass
class _Table:
    rows: list[list[str]] = field(default_factory=list)
    has_merged_cells: bool = False

    def text(self) -> str:
        rows = [row for row in self.rows if any(row)]
        grid = len({len(row) for row in rows}) == 1 and not self.has_merged_cells
        if grid and not any(SIGNS.intersection(row) for row in rows):
            # In a plain grid an empty cell is a missing value, and holds its column's place.
            rows = [list(row) for row in zip(*filter(any, zip(*rows, strict=True)), strict=True)]
            return "\n".join(" | ".join(_one_line(row)) for row in rows)
        return "\n".join(join_cells(_one_line(row)) for row in rows)


def _one_line(row: list[str]) -> list[str]:
    """Put each cell on one line. A cell alone in its row is page layout, and keeps its lines."""
    return row if sum(map(bool, row)) == 1 else [_SPACE.sub(" ", cell) for cell in row]


class _TextCollector:
    """An lxml parser target that collects the visible text."""

    def __init__(self) -> None:
        self._texts: list[list[str]] = [[]]  # the page, then each cell that is open
        self._tables: list[_Table] = []
        self._hidden_depth = 0  # how deep inside a hidden element
        self._preformatted = 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        style = attributes.get("style", "")
        if (
            self._hidden_depth
            or tag in _HIDDEN_TAGS
            or "hidden" in attributes
            or _HIDDEN_STYLE.search(style)
        ):
            self._hidden_depth += 1
        elif tag in ("td", "th"):
            self._texts.append([])
            if (
                self._tables
                and attributes.get("colspan", "1") + attributes.get("rowspan", "1") != "11"
            ):
                self._tables[-1].has_merged_cells = True
        elif tag == "table":
            self._tables.append(_Table())
        elif tag == "tr" and self._tables:
            self._tables[-1].rows.append([])
        elif _BLOCK.fullmatch(tag):
            self._preformatted += tag == "pre"
            self._break_line()
        elif tag == "sup" or _INDENTED.search(style):
            self._texts[-1].append(" ")  # or footnote 1 would turn 25 into 251

    def end(self, tag: str) -> None:
        if self._hidden_depth:
            self._hidden_depth -= 1
        elif tag in ("td", "th"):
            cell = "".join(self._texts.pop()).strip()
            if self._tables and self._tables[-1].rows:
                self._tables[-1].rows[-1].append(cell)
            else:
                self._texts[-1].append(f" {cell} ")
        elif tag == "table":
            self._texts[-1].append(f"\n\n{self._tables.pop().text()}\n\n")
        elif tag == "tr" or _BLOCK.fullmatch(tag):
            self._preformatted -= tag == "pre"
            self._break_line()

    def data(self, text: str) -> None:
        if not self._hidden_depth:
            self._texts[-1].append(text if self._preformatted else _SPACE.sub(" ", text))

    def close(self) -> str:
        return "".join(piece for pieces in self._texts for piece in pieces)

    def _break_line(self) -> None:
        pieces = self._texts[-1]
        while pieces and pieces[-1] == " ":
            pieces.pop()
        if pieces and not pieces[-1].endswith("\n"):
            pieces.append("\n")
