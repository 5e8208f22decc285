"""Finds the figures in a text and gives each a canonical value, with its sign, scale and unit."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

from driftlab.answers import units
from driftlab.answers.amounts import (
    CODE,
    WORD_BEFORE,
    amount_at,
    any_of,
    quantity,
    share_range_units,
    spelled_amounts,
)
from driftlab.answers.amounts import Figure as Figure
from driftlab.answers.citations import Citation, find_citations
from driftlab.answers.text import fold_case, words

TIME_KINDS = frozenset({"year", "date", "period"})


# Every pattern runs on lower-cased text. The scan stops only at digits, and then looks around.
_DIGIT = re.compile(r"\d")
_MONTH = rf"(?P<month>{any_of(units.MONTHS)})\b\.?"
_MONTH_ENDS = tuple(units.MONTHS)
_NUMERIC_DATE = re.compile(r"(\d{4})([-/])(\d\d?)\2(\d\d?)(?!\d)|(\d\d?)([/.-])(\d\d?)\6(\d{4})\b")
_DAY_FIRST = re.compile(
    rf"(?P<day>\d\d?)(?:st|nd|rd|th)?\s(?:of )?{_MONTH}(?:,?\s(?P<year>\d{{4}})\b)?"
)
_BEFORE_A_DAY = (
    "on ",
    "On ",
    "by ",
    "By ",
    "from ",
    "until ",
    "to ",
    "since ",
    "before ",
    "after ",
)
_AFTER_MONTH = re.compile(
    r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b(?![.,]\d{1,3}\b|%)(?:,?\s?(?P<year>\d{4})\b)?"
    r"|(?P<only_year>(?:19|20)\d\d)\b"
)
_PERIOD = re.compile(
    r"([qh])([1-4])(?!\d)|([1-4])([qh])(?=\d\d|\b)|([1-4])(?:st|nd|rd|th)[ -](q)uarter"
)
_FISCAL_YEAR = re.compile(r"[fc]y'?((?:19|20)?\d\d)\b")
_YEAR_OF_QUARTER = re.compile(r"(?:(?<=\b[1-4][qh])|(?<=\b[qh][1-4]['’]))\d\d\b")
_FORM = re.compile(r"(?:10-[kq]|8-k|6-k|20-f|40-f)s?\b")
_CODE_HEAD = re.compile(r"[a-z][a-z_]*-?\Z")
_HEDGE = re.compile(r"(?:(?:approximately|about|around|roughly|exactly) |[≈~] ?)?", re.I)
_SPELLED_WORDS = frozenset({*units.NUMBER_WORDS, "quarter", "half"})
_URL = re.compile(r"https?://[^\s)\]>]+")
_LIST_MARK = re.compile(
    r"(?:^[ \t>#*-]*(\d\d?)[.)]|(?<!\S)\(?(\d\d?)\))(?=\**[ \t]+[^\s\d(|])", re.M
)


def find_figures(text: str, citations: Sequence[Citation] | None = None) -> list[Figure]:
    """The figures in `text`, in order. List numbering, citations and URLs hold none."""
    lower = fold_case(text)
    has_digits = _DIGIT.search(lower) is not None
    spelled = _SPELLED_WORDS.intersection(words(lower))
    if not has_digits and not spelled:
        return []
    cited = find_citations(text) if citations is None else citations
    lower = _blank_out(lower, [(each.start, each.end) for each in cited] + _not_figures(lower))
    found = list(_numerals(text, lower))
    if spelled:
        rest = _blank_out(lower, [(figure.start, figure.end) for figure in found])
        found = sorted([*found, *spelled_amounts(rest, spelled)], key=lambda figure: figure.start)
    return share_range_units(found, lower)


def figure_values(figures: Iterable[Figure]) -> tuple[str, ...]:
    """Return the values for `Answer.figures`. Their order counts only within one kind."""
    by_kind: dict[str, list[str]] = {}
    for figure in figures:
        by_kind.setdefault(figure.kind, []).append(sys.intern(figure.value))
    return tuple(
        value
        for kind, values in sorted(by_kind.items())
        # Naming the only period again adds nothing. A repeated amount may be a second fact.
        for value in (values[:1] if kind in TIME_KINDS and len(set(values)) == 1 else values)
    )


def lone_figure(text: str) -> Figure | None:
    """The figure that is all of `text`, apart from an "about" and a full stop."""
    figures = find_figures(text, ()) if len(text) < 80 else []
    if len(figures) != 1 or text[figures[0].end :] not in ("", "."):
        return None
    return figures[0] if _HEDGE.fullmatch(text, 0, figures[0].start) else None


def is_time(figure: Figure, text: str) -> bool:
    """Whether a figure is a date, year or period. "2,010" is a count, though it equals a year."""
    if figure.kind == "year":
        return not any(mark in text[figure.start : figure.end] for mark in ",.")
    return figure.kind in TIME_KINDS


def _not_figures(lower: str) -> list[tuple[int, int]]:
    spans = []
    if "://" in lower:
        spans += [match.span() for match in _URL.finditer(lower)]
    if "1." in lower or "1)" in lower:
        spans += _list_numbering(lower)
    return spans


def _blank_out(lower: str, spans: Sequence[tuple[int, int]]) -> str:
    if not spans:
        return lower
    pieces, position = [], 0
    for start, end in sorted(spans):
        start = max(start, position)
        pieces += [lower[position:start], "\0" * (end - start)]
        position = max(start, end)
    return "".join([*pieces, lower[position:]])


def _list_numbering(lower: str) -> list[tuple[int, int]]:
    """Find list numbers that count up from 1. Inside a line, a lone "(1)" may be minus one."""
    seen, marks = {0}, []
    for match in _LIST_MARK.finditer(lower):
        number = int(match[1] or match[2])
        if number - 1 in seen:
            seen.add(number)
            marks.append(match)
    return [match.span() for match in marks if match[1] or 2 in seen]


def _numerals(text: str, lower: str) -> Iterator[Figure]:
    position = 0
    while digit := _DIGIT.search(lower, position):
        start = digit.start()
        if form := _FORM.match(lower, start):
            position = form.end()
            continue
        floor = max(position, start - 16)
        if start and lower[start - 1] in "$€£":  # the commonest case, and surely an amount
            figure = amount_at(lower, floor, start)
        else:
            figure = (
                _period(lower, floor, start)
                or _date(text, lower, floor, start)
                or _code(text, lower, floor, start)
                or amount_at(lower, floor, start)
            )
        position = figure.end
        if figure.value:
            yield figure


def _period(lower: str, floor: int, start: int) -> Figure | None:
    if lower[start - 1 : start] not in "qhy'’" and lower[start + 1 : start + 2] not in "qhsnrt":
        return None
    if year := _YEAR_OF_QUARTER.match(lower, start):
        return quantity(*year.span(), Decimal(f"20{year[0]}"))
    begin = start
    while begin > floor and start - begin < 3 and lower[begin - 1] in "qhfcy'":
        begin -= 1
    if begin > floor and lower[begin - 1].isalpha():
        return None
    if year := _FISCAL_YEAR.match(lower, begin):
        return quantity(*year.span(), Decimal(year[1] if len(year[1]) == 4 else f"20{year[1]}"))
    if period := _PERIOD.match(lower, begin):
        name = "".join(sorted(filter(None, period.groups()), reverse=True))
        return Figure(*period.span(), name.upper(), "period")
    return None


def _date(text: str, lower: str, floor: int, start: int) -> Figure | None:
    if match := _NUMERIC_DATE.match(lower, start):
        if match[1]:
            return _day(*match.span(), match[1], int(match[3]), match[4])
        first, second = int(match[5]), int(match[7])
        if first != second and max(first, second) <= 12:  # day and month cannot be told apart
            return Figure(*match.span(), f"{first}/{second}/{match[8]}", "date")
        return _day(*match.span(), match[8], min(first, second), str(max(first, second)))
    if (match := _DAY_FIRST.match(lower, start)) and (match["year"] or _is_a_day(match, text)):
        end = match.end("year" if match["year"] else "month")
        return _day(start, end, match["year"], units.MONTHS[match["month"]], match["day"])
    if not lower[floor : start - 1].removesuffix(".").endswith(_MONTH_ENDS):
        return None
    word = WORD_BEFORE.search(lower, floor, start)
    if not word or word[1] not in units.MONTHS or not text[word.start()].isupper():
        return None
    if match := _AFTER_MONTH.match(lower, start):
        year = match["year"] or match["only_year"]
        return _day(word.start(), match.end(), year, units.MONTHS[word[1]], match["day"])
    return None


def _is_a_day(match: re.Match[str], text: str) -> bool:
    """Whether a day and month with no year are a date. "30 May" is, and "30 may apply" is not."""
    start, (month, end) = match.start(), match.span("month")
    if "\n" in match[0] or text[month].islower() or text[start - 1 : start] not in " (\n-–":
        return False
    return text.endswith(_BEFORE_A_DAY, 0, start) or not text[end : end + 2].strip().isalnum()


def _day(start: int, end: int, year: str | None, month: int, day: str | None) -> Figure:
    value = f"{year or '-'}-{month:02}" + (f"-{int(day):02}" if day else "")
    return Figure(start, end, value, "date")


def _code(text: str, lower: str, floor: int, start: int) -> Figure | None:
    """Read digits inside a name. "INV-1234" is a figure. The word "CET1" gets no value."""
    if start == floor or lower[start - 1] == " ":
        return None
    head = _CODE_HEAD.search(lower, floor, start)
    if not head or head[0].rstrip("-") in units.CURRENCY_SIGNS:
        return None
    # "mid-2024" and "top-5" are words with a figure; so is a figure glued to a lower-case word.
    if text[head.start()].islower() and "_" not in head[0] and len(head[0]) > 3:
        return None
    tail = CODE.match(lower, start)
    end = tail.end() if tail else start + 1
    name = lower[head.start() : end]
    return Figure(head.start(), end, name.upper() if re.search(r"\d{3}|\d\.\d", name) else "", "id")
