"""Find the Items of a 10-K. Where the evidence is unclear, the section is unknown."""

import re
from typing import NamedTuple

# How each Item's title starts, now or in earlier years, in the form's own order.
_TITLES = {
    item: re.compile(rf"(?i:{title})")
    for item, title in {
        "1": "(?:description of )?business",
        "1A": r"risk\s+factors",
        "1B": "unresolved",
        "1C": "cyber",
        "2": "(?:description of )?propert",
        "3": "legal",
        "4": r"mine\s+safety|submission|\W?(?:removed|reserved)",
        "5": r"market\s+(?:for|price)",
        "6": r"selected|\W?reserved",
        "7": r"management.{0,3}\s+discussion|md&a",
        "7A": "quantitative|qualitative",
        "8": r"(?:consolidated\s+)?financial\s+statements",
        "9": r"changes\s+in",
        "9A": "controls",
        "9B": r"other\s+information",
        "9C": r"disclosures?\s+regarding",
        "10": "directors",
        "11": r"executive\s+comp",
        "12": r"security\s+own",
        "13": r"certain\s+rel",
        "14": r"principal\s+acc|exhibits",
        "15": "exhibits",
        "16": "form 10-k summary",
    }.items()
}
ITEM_ORDER = {f"Item {item}": rank for rank, item in enumerate(_TITLES)}

_ITEM = re.compile(r"I(?:tems?|TEMS?) ?(\d\d?[A-Ca-c]?)(?![\da-z]|\.\d)( ?[.:|—–-])?[\s.:|—–*-]*")
_LINE_START = re.compile(r"(?:^|[\n\f])[#*_>| ]*(?:(?i:part) [IV]+[ .,:|—–-]*)?\Z")
_PAGE_NUMBER = re.compile(
    r"[^\n]{0,160}?(?:[ |]|[a-z.]\n)(?:[A-Z]-)?\d{1,3}(?:[-–]\d{1,3})?[ |]*(?:\n|\Z)"
)
_SENTENCE_END = re.compile(r"[a-z)]\.(?:\s|[A-Z])")
# A cross-reference that happens to start a line: the title, then the rest of its sentence.
_CROSS_REFERENCE = re.compile(
    r"(?:[A-Z][a-z’']*|and|of|about|for)(?:,? (?:[A-Z][a-z’']*|and|of|about|for)){0,14}"
    r"(?:[,.]?[”\"]|,? (?:(?:of|in|to) (?:this|our)|above|below|for (?:a|more|further)|on page)\b)"
)
_POINTER = re.compile(
    r"(?:^|(?<=[a-z.\n]) ?)(?:See|Refer to|Reference is made)\s"
    r"|incorporated\s+(?:herein\s+|into\s.{0,40})?by\s+reference"
    r"|\b(?:appears?|included|set forth|found|presented|contained|begins?|filed|submitted)\s"
    r"[^.]{0,80}?\b"
    r"(?:pages?\s+(?:F-)?\d|separate section|Exhibit 13|Annual Report to|this (?i:annual report))",
    re.DOTALL,
)
_SIGNATURES = re.compile(r"(?:SIGNATURES?|Signatures?)\s*Pursuant\s+to\s+the\s+requirements")


class Section(NamedTuple):
    item: str | None
    start: int
    end: int


class _Heading(NamedTuple):
    item: str | None  # None for an Item of a form other than the 10-K
    start: int
    title: int  # the offset at which the title starts


def find_sections(text: str) -> list[Section]:
    """Split the text into consecutive sections that cover all of it."""
    headings = _best_heading_chain(_headings(text), len(text))
    starts: list[tuple[str | None, int]] = [(None, 0)]
    for heading, end in zip(headings, _ends(headings, len(text)), strict=True):
        is_pointer = _points_elsewhere(text[heading.title : min(end, heading.title + 700)])
        starts.append((None if is_pointer else heading.item, heading.start))
        # Annual reports and financial pages are appended after the signatures.
        if signatures := _SIGNATURES.search(text, heading.start, end):
            starts.append((None, signatures.start()))
    sections: list[Section] = []
    for item, start in starts:
        if not sections or sections[-1].item != item:
            if sections:
                sections[-1] = sections[-1]._replace(end=start)
            sections.append(Section(item, start, len(text)))
    return [section for section in sections if section.end > section.start]


def _headings(text: str) -> list[_Heading]:
    found = []
    for match in _ITEM.finditer(text):
        number, start, title = match[1].upper(), match.start(), match.end()
        if number not in _TITLES or text[title : title + 1].islower():
            continue
        contents = _PAGE_NUMBER.match(text, title)
        if (contents and not _SENTENCE_END.search(contents[0][:-8])) or _CROSS_REFERENCE.match(
            text, title
        ):
            continue
        titled = _TITLES[number].match(text, title) is not None
        before = text[max(0, start - 40) : start]
        if _LINE_START.search(before if start <= 40 else f"x{before}"):
            if titled or match[2]:
                other = not titled and any(t.match(text, title) for t in _TITLES.values())
                start -= len(before) - len(before.rstrip("#*_> "))  # Markdown's own marks
                found.append(_Heading(None if other else f"Item {number}", start, title))
        elif titled and match[2] and before[-1] not in "(“\"‘'" and _lost_line_break(before):
            found.append(_Heading(f"Item {number}", start, title))
    return found


def _lost_line_break(before: str) -> bool:
    """Return whether a converter lost the line break before a heading.

    A cross-reference, by contrast, follows a word and a space.
    """
    return before[-1] != " " or before.endswith(". ")


def _best_heading_chain(headings: list[_Heading], length: int) -> list[_Heading]:
    """Choose the chain of headings, in 10-K order, that has the most text under it.

    A table of contents is such a chain too, but has no text. An Item's heading may appear more than
    once, as it does in a page header.
    """
    best: dict[int, tuple[float, list[_Heading]]] = {}  # by the rank of a chain's last Item
    for heading, end in zip(headings, _ends(headings, length), strict=True):
        if heading.item is None:
            continue
        rank, score = ITEM_ORDER[heading.item], 0.1 + min(end - heading.title, 400) / 400
        chains = [(score, [heading])]
        for last, (weight, chain) in sorted(best.items()):
            if last < rank:
                chains.append((weight + score, [*chain, heading]))
        extended = max(chains, key=lambda pair: pair[0])
        if rank not in best or extended[0] > best[rank][0]:
            best[rank] = extended
    _, chosen = max(best.values(), key=lambda pair: pair[0], default=(0, []))
    return sorted(chosen + [h for h in headings if h.item is None], key=lambda h: h.start)


def _ends(headings: list[_Heading], length: int) -> list[int]:
    return [*(heading.start for heading in headings), length][1:]


def _points_elsewhere(opening: str) -> bool:
    """Return whether the first sentence after the title only says where to find the content."""
    pointer = _POINTER.search(opening)
    if pointer is None or "conjunction" in opening[: pointer.end()]:
        return False
    before = opening[: pointer.start() + 2]
    stops = [stop.start() for stop in _SENTENCE_END.finditer(before)]
    title_has_stop = bool(stops) and stops[0] < 130 and "\n" not in before[: stops[0]]
    return len(stops) <= title_has_stop
