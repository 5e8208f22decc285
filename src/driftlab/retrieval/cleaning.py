"""Remove the artefacts of converting a document to text, leaving words and figures unchanged."""

import re
import unicodedata

from driftlab.retrieval.table_text import join_cells

_LINE_END = re.compile("\r\n?|[\x0b\x85\u2028\u2029]")
_INVISIBLE = re.compile(
    "\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1f\xad\u200b\u2060\ufeff\ud800-\udfff\ufffe]"
)
_DOT_LEADERS = re.compile(r"\.\.\.\.+|\. \. \.(?: \.)+")
_HORIZONTAL_RULE = re.compile(r"^ *[-=_]{3}[-=_ ]*$\n?", re.MULTILINE)
_SIGN_CELL = re.compile(r"\| ?[$%] ?\|")

# The end of an XBRL name such as us-gaap:CommonStockMember, or a taxonomy's address.
_XBRL = re.compile(
    r":(?:(?<=[a-z\d]:)(?:[A-Z][A-Za-z\d]*?[a-z][A-Z][A-Za-z]*|USD|shares|pure)"
    r"|//(?:www\.)?(?:fasb|xbrl)\.[\w./#-]{1,120})"
)
_XBRL_TAIL = re.compile(r"(?:[\s\d]*\d{4}-\d\d-\d\d)*")
_PROSE = re.compile(r"\b[a-z]{2,} [a-z]{2,}\b|\|")
_MIN_XBRL_RUN = 8


def clean(text: str) -> str:
    """Return the text as plain lines with single spaces. Form feeds mark page breaks."""
    text = _INVISIBLE.sub("", _LINE_END.sub("\n", text))
    text = _without_xbrl_names(unicodedata.normalize("NFC", text))
    text = _HORIZONTAL_RULE.sub("", _DOT_LEADERS.sub(" ", text))
    # Empty cells are dropped only from typeset tables. Elsewhere they may be missing values.
    typeset = _SIGN_CELL.search(text) is not None
    pages = (
        "\n".join(_clean_line(line, typeset) for line in page.split("\n"))
        for page in text.split("\f")
    )
    return "\f".join(re.sub(r"\n\n\n+", "\n\n", page).strip() for page in pages)


def _clean_line(line: str, typeset: bool) -> str:
    line = " ".join(line.split())
    return join_cells(line.split("|")) if typeset and "|" in line else line


def _without_xbrl_names(text: str) -> str:
    """Drop runs of XBRL names, which a converter leaves when it keeps the hidden header."""
    runs: list[list[int]] = []  # [start, end, number of names]
    for name in _XBRL.finditer(text):
        end = runs[-1][1] if runs else 0
        if runs and name.start() - end < 400 and not _PROSE.search(text, end, name.start()):
            runs[-1][1:] = name.end(), runs[-1][2] + 1
        else:
            runs.append([name.start(), name.end(), 1])
    kept, position = [], 0
    for start, end, names in runs:
        if names >= _MIN_XBRL_RUN:
            line = max(position, text.rfind("\n", position, start) + 1)
            start = start if _PROSE.search(text, line, start) else line
            while start > position and not text[start - 1].isspace():
                start -= 1
            kept.append(text[position:start])
            position = tail.end() if (tail := _XBRL_TAIL.match(text, end, end + 80)) else end
    return " ".join([*kept, text[position:]])
