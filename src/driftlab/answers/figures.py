"""Finds the figures in a text and gives each a canonical value, with its sign, scale and unit."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from text_to_num import alpha2digit

from driftlab.answers import units
from driftlab.answers.citations import Citation, find_citations
from driftlab.answers.text import fold_case, words


class Figure(NamedTuple):
    start: int
    end: int
    value: str  # equal for equal figures: "1200000000 USD", "-4.1", "0.25%", "2024-12-31", "Q3"
    kind: str  # the unit; else "number", "year", "date", "period" or "id"
    number: Decimal | None = None  # with the digits as written, so its exponent is its precision
    scale: int = 0  # the power of ten that a word such as "million" contributed


TIME_KINDS = frozenset({"year", "date", "period"})


def _any_of(spellings: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(spellings, key=lambda text: (-len(text), text))))


# Every pattern runs on lower-cased text. The scan stops only at digits, and then looks around.
_DIGIT = re.compile(r"\d")
_NUMERAL = re.compile(
    r"""(?P<european>\d{1,3}(?:\.\d{3})+,\d{1,2}(?!\d)|\d+,\d{1,2}(?=\s?(?:€|eur|[mb]illion|mio|bn)|\s%)
        |(?:(?<=€)|(?<=€\ )|(?<=eur\ ))\d+,\d{1,2}(?![\d,]))
      | (?P<fraction>(?<![/$€£])\d{1,3}/[1-9]\d{0,2}(?![\d/]|[.,]\d))
      | (?P<dotted>\d+(?:\.\d+){2,})
      | (?:\d{1,3}(?:(?:,\d\d)*(?:,\d{3})+|(?:['\u202f\u2009]\d{3})+)(?!\d)|\d+)
        (?:\.\d+)?(?:e[+-]?\d{1,3}(?![a-z\d]))?""",
    re.X,
)
_UNGROUPED = str.maketrans("", "", ",'\u202f\u2009")
_GAP = r"[ \xa0\u202f\u2009]"
_CURRENCY = _any_of(units.CURRENCY_SIGNS)
_MINUS = r"(?:(?<![\w%)\-–])[-–]|−|\b(?:minus|negative)\ )"
_PREFIX = re.compile(
    rf"""(?P<outer>\({_GAP}?)?(?P<minus>{_MINUS})?
         (?:(?:(?<![a-z])|(?=[$€£¥]))(?P<currency>{_CURRENCY}){_GAP}{{0,2}}
            (?P<inner>\({_GAP}?)?(?P<late_minus>[-−–])?)?\Z""",
    re.X,
)
_PREFIX_ENDS = (*"-−–(", "minus", "negative", *units.CURRENCY_SIGNS)
_SUFFIX = re.compile(
    rf"""(?P<close>{_GAP}?\))?
         (?:\*{{0,2}}(?P<gap>{_GAP}|-|\r?\n(?=[a-z]+illion))?
            (?P<scale>{_any_of(units.SCALES)})(?![a-z\d&]))?
         (?:\*{{0,2}}(?:{_GAP}|-)?(?!(?:{_CURRENCY}){_GAP}{{0,2}}\(?\d)  # the next figure's sign
            (?P<unit>{_any_of(units.UNITS)})(?![a-z]))?
         (?P<late_close>\))?""",
    re.X,
)
_MONTH = rf"(?P<month>{_any_of(units.MONTHS)})\b\.?"
_MONTH_ENDS = tuple(units.MONTHS)
_NUMERIC_DATE = re.compile(r"(\d{4})([-/])(\d\d?)\2(\d\d?)(?!\d)|(\d\d?)([/.-])(\d\d?)\6(\d{4})\b")
_DAY_FIRST = re.compile(rf"(?P<day>\d\d?)(?:st|nd|rd|th)?\s(?:of )?{_MONTH},?\s(?P<year>\d{{4}})\b")
_AFTER_MONTH = re.compile(
    r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b(?![.,]\d{1,3}\b|%)(?:,?\s?(?P<year>\d{4})\b)?"
    r"|(?P<only_year>(?:19|20)\d\d)\b"
)
_WORD_BEFORE = re.compile(r"([a-z]+)\.?\s\Z")
_PERIOD = re.compile(
    r"([qh])([1-4])(?!\d)|([1-4])([qh])(?=\d\d|\b)|([1-4])(?:st|nd|rd|th)[ -](q)uarter"
)
_FISCAL_YEAR = re.compile(r"[fc]y'?((?:19|20)?\d\d)\b")
_YEAR_OF_QUARTER = re.compile(r"(?:(?<=\b[1-4][qh])|(?<=\b[qh][1-4]['’]))\d\d\b")
_FORM = re.compile(r"(?:10-[kq]|8-k|6-k|20-f|40-f)s?\b")
_CODE = re.compile(r"[a-z\d]+(?:[_-]\d[a-z\d]*|_[a-z\d]+)*(?:\.\d+)*")
_CODE_HEAD = re.compile(r"[a-z][a-z_]*-?\Z")
_LETTERS = re.compile(r"[a-z][a-z\d]*|[¼-¾⅐-⅞²³]")
_SPELLED = re.compile(
    rf"\b(?:(?P<quarter>{_any_of(units.QUARTERS)})[ -]quarter\b"
    rf"|(?P<word>{_any_of(units.NUMBER_WORDS)})\b"
    rf"(?:(?<=ty)[ -](?P<ones>one|two|three|four|five|six|seven|eight|nine)\b)?)"
)
_LONG_SPELLED = re.compile(
    rf"[a-z]+(?:[ -](?:and |point )?(?:{_any_of(units.NUMBER_WORDS)}|hundred|thousand|[mb]illion)"
    r"\b){1,16}"
)
_LAST_SCALE = re.compile(r"((?:(?!thousand|illion).)*) (?:thousand|[mb]illion)")
_HEDGE = re.compile(r"(?:(?:approximately|about|around|roughly|exactly) |[≈~] ?)?", re.I)
_SPELLED_WORDS = frozenset({*units.NUMBER_WORDS, "quarter"})
_URL = re.compile(r"https?://[^\s)\]>]+")
_LIST_MARK = re.compile(
    r"(?:^[ \t>#*-]*(\d\d?)[.)]|(?<!\S)\(?(\d\d?)\))(?=\**[ \t]+[^\s\d(|])", re.M
)
_RANGE = re.compile(r"\s?[-–]\s?|\sto\s|\sand\s")
_LINKING = frozenset({"is", "was", "were", "are", "of", "to", "at", "from", "by", "and", "or"})
_SIGNED_BY_BRACKETS = frozenset({"", "%", "pp", "x", *units.CURRENCIES})
_SENTENCE_GOES_ON = re.compile(r"[,.;]| [a-z]")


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
        found = sorted([*found, *_spelled(rest, spelled)], key=lambda figure: figure.start)
    return _share_range_units(found, lower)


def figure_values(figures: Iterable[Figure]) -> tuple[str, ...]:
    """What `Answer.figures` holds: order counts within one kind, and not between kinds."""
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
    """Whether a figure of `text` says when. "2,010" has the value of a year, and is a count."""
    if figure.kind == "year":
        return not any(mark in text[figure.start : figure.end] for mark in ",.")
    return figure.kind in TIME_KINDS


def rounds_to(exact: Decimal, rounded: Decimal) -> bool:
    """Whether `rounded`, which needs two digits to say much, is `exact` at its own precision."""
    _, digits, exponent = rounded.as_tuple()
    half = Decimal(5).scaleb(int(exponent) - 1)
    return exact == rounded or (len(digits) > 1 and abs(exact - rounded) <= half)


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
    """Marks that count up from 1. Inside a line it takes two, since "(1)" may be minus one."""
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
            figure = _amount(lower, floor, start)
        else:
            figure = (
                _period(lower, floor, start)
                or _date(text, lower, floor, start)
                or _code(text, lower, floor, start)
                or _amount(lower, floor, start)
            )
        position = figure.end
        if figure.value:
            yield figure


def _period(lower: str, floor: int, start: int) -> Figure | None:
    if lower[start - 1 : start] not in "qhy'’" and lower[start + 1 : start + 2] not in "qhsnrt":
        return None
    if year := _YEAR_OF_QUARTER.match(lower, start):
        return _quantity(*year.span(), Decimal(f"20{year[0]}"))
    begin = start
    while begin > floor and start - begin < 3 and lower[begin - 1] in "qhfcy'":
        begin -= 1
    if begin > floor and lower[begin - 1].isalpha():
        return None
    if year := _FISCAL_YEAR.match(lower, begin):
        return _quantity(*year.span(), Decimal(year[1] if len(year[1]) == 4 else f"20{year[1]}"))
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
    if match := _DAY_FIRST.match(lower, start):
        return _day(*match.span(), match["year"], units.MONTHS[match["month"]], match["day"])
    if not lower[floor : start - 1].removesuffix(".").endswith(_MONTH_ENDS):
        return None
    word = _WORD_BEFORE.search(lower, floor, start)
    if not word or word[1] not in units.MONTHS or not text[word.start()].isupper():
        return None
    if match := _AFTER_MONTH.match(lower, start):
        year = match["year"] or match["only_year"]
        return _day(word.start(), match.end(), year, units.MONTHS[word[1]], match["day"])
    return None


def _day(start: int, end: int, year: str | None, month: int, day: str | None) -> Figure:
    value = f"{year or '-'}-{month:02}" + (f"-{int(day):02}" if day else "")
    return Figure(start, end, value, "date")


def _code(text: str, lower: str, floor: int, start: int) -> Figure | None:
    """Digits inside a name. "INV-1234" is a fact; "CET1" is a word, and gets an empty value."""
    if start == floor or lower[start - 1] == " ":
        return None
    head = _CODE_HEAD.search(lower, floor, start)
    if not head or head[0].rstrip("-") in units.CURRENCY_SIGNS:
        return None
    # "mid-2024" and "top-5" are words with a figure; so is a figure glued to a lower-case word.
    if text[head.start()].islower() and "_" not in head[0] and len(head[0]) > 3:
        return None
    tail = _CODE.match(lower, start)
    end = tail.end() if tail else start + 1
    name = lower[head.start() : end]
    return Figure(head.start(), end, name.upper() if re.search(r"\d{3}|\d\.\d", name) else "", "id")


def _amount(lower: str, floor: int, start: int) -> Figure:
    numeral = _NUMERAL.match(lower, start)
    assert numeral  # `start` is at a digit
    digits, end = numeral[0], numeral.end()
    if numeral["european"]:
        digits = digits.replace(".", "").replace(",", ".")
    elif numeral["fraction"]:
        # As written, since it may be a score or a day: 4/5 is not 8/10.
        top, _, bottom = digits.partition("/")
        signed = _with_affixes(lower, floor, start, start + len(top), top)
        number = (signed.number or Decimal(0)) / int(bottom)
        return Figure(signed.start, end, f"{signed.value}/{bottom}", signed.kind, number)
    elif numeral["dotted"]:
        return Figure(start, end, digits, "id")
    elif digits.isdigit():
        if start > floor and lower[start - 1] == "." and lower[start - 2 : start - 1] in " $(-−\n":
            digits, start = f".{digits}", start - 1
        elif digits[0] == "0" and len(digits) > 2:
            return Figure(start, end, digits, "id")
    if lower.endswith("item ", 0, start) and (code := _CODE.match(lower, start)):
        return Figure(start, code.end(), f"Item {code[0].upper()}", "id")
    return _with_affixes(lower, floor, start, end, digits.translate(_UNGROUPED))


def _spelled(lower: str, present: Iterable[str]) -> Iterator[Figure]:
    """Numbers in words. Finding the words that are present is far quicker than one search."""
    openers = {*present, *(units.QUARTERS if "quarter" in lower else ())}
    starts = sorted(found.start() for word in openers for found in re.finditer(word, lower))
    position = 0
    for start in starts:
        if start < position or not (match := _SPELLED.match(lower, start)):
            continue
        floor, position = max(position, match.start() - 9), match.end()
        if match["quarter"]:
            yield Figure(*match.span(), f"Q{units.QUARTERS[match['quarter']]}", "period")
            continue
        number = units.NUMBER_WORDS[match["word"]] + units.NUMBER_WORDS.get(match["ones"], 0)
        digits, end = _long_spelled(lower, match.start()) or (str(number), match.end())
        figure = _with_affixes(lower, floor, match.start(), end, digits)
        position = figure.end
        if number != 1 or figure.end > match.end():  # a bare "one" is mostly a pronoun
            yield figure


def _long_spelled(lower: str, start: int) -> tuple[str, int] | None:
    """The digits and end of a number in several words. Its only scale is left to be a suffix."""
    if not (run := _LONG_SPELLED.match(lower, start)):
        return None
    said = scaled[1] if (scaled := _LAST_SCALE.fullmatch(run[0])) else run[0]
    digits = alpha2digit(said, "en", 0)
    return (digits, start + len(said)) if re.fullmatch(r"\d+(?:\.\d+)?", digits) else None


def _prefix(lower: str, floor: int, start: int) -> re.Match[str] | None:
    """A figure's sign and currency. The pattern is slow, so it gets as little text as will do."""
    head = lower[floor:start]
    if not head.rstrip().endswith(_PREFIX_ENDS):
        return None
    if head.endswith(" $") and head[-3:-2].isalpha() and not head[:-2].endswith(_PREFIX_ENDS):
        floor = start - 1
    return _PREFIX.search(lower, floor, start)


def _with_affixes(lower: str, floor: int, start: int, end: int, digits: str) -> Figure:
    prefix = _prefix(lower, floor, start)
    before = prefix.groupdict() if prefix else {}
    suffix = _SUFFIX.match(lower, end)
    assert suffix  # every part of the pattern is optional
    opening = "inner" if before.get("inner") else "outer" if before.get("outer") else None
    unit = units.CURRENCY_SIGNS.get(before.get("currency") or "", "")
    scale = shift = 0
    # Without a currency, the "b" of "5 b" is as likely a label as a scale.
    stray = suffix["gap"] and suffix["scale"] in ("k", "m", "b", "t", "mm") and not unit
    if not stray and (opening or not suffix["close"]):
        if suffix["scale"]:
            scale, end = units.SCALES[suffix["scale"]], suffix.end("scale")
        if suffix["unit"]:
            named, power = units.UNITS[suffix["unit"]]
            if suffix["unit"] in ("year", "second") and not unit and _is_year(Decimal(digits)):
                pass  # "2024 year-end" and "2024 second half" name a year
            elif not unit or (named in units.CURRENCIES and named != "USD" and not power):
                unit, shift, end = named, power, suffix.end("unit")
    if end == suffix.start() and (letters := _LETTERS.match(lower, end)):
        end = letters.end()
        if not unit and len(letters[0]) <= 3 and letters[0] not in ("st", "nd", "rd", "th"):
            unit = letters[0]

    number = Decimal(digits)
    if scale or shift:
        sign, written, exponent = number.as_tuple()
        number = Decimal((sign, written, int(exponent) + scale + shift))
    negative = bool(before.get("minus") or before.get("late_minus"))
    if prefix:
        start = prefix.end("outer") if before["outer"] else prefix.start()
        closing = "close" if suffix["close"] else "late_close" if suffix["late_close"] else None
        if opening and closing and not stray and unit in _SIGNED_BY_BRACKETS:
            # "(4.1)%" and "(4.1) million" are how accounts write a loss, wherever they stand.
            inside = closing == "late_close" or end == suffix.start()
            is_year = not unit and not scale and digits.isdigit() and _is_year(number)
            is_year = is_year and "," not in lower[start:end]
            aside = inside and opening == "outer" and _is_aside(lower, prefix.start(), suffix.end())
            if not is_year and not aside:
                negative, start, end = True, prefix.start(opening), max(end, suffix.end(closing))
                start = min(start, prefix.start("currency")) if before["currency"] else start
    return _quantity(start, end, number.copy_negate() if negative else number, unit, scale)


def _is_aside(lower: str, start: int, end: int) -> bool:
    """Whether brackets hold a remark, as in "deposits ($5 billion) grew", and not a loss."""
    word = _WORD_BEFORE.search(lower, max(0, start - 16), start)
    return bool(word and word[1] not in _LINKING and _SENTENCE_GOES_ON.match(lower, end))


def _is_year(number: Decimal) -> bool:
    return 1800 <= number <= 2100 and number == int(number)


def _quantity(start: int, end: int, number: Decimal, unit: str = "", scale: int = 0) -> Figure:
    digits = f"{number:f}" if number else "0"
    if "." in digits:
        digits = digits.rstrip("0").rstrip(".")
    value = digits + unit if unit in ("", "%", "x") else f"{digits} {unit}"
    return Figure(
        start, end, value, unit or ("year" if _is_year(number) else "number"), number, scale
    )


def _share_range_units(figures: list[Figure], lower: str) -> list[Figure]:
    """In "$1.2-1.5 billion" both ends are dollars, and both are billions."""
    for index in range(len(figures) - 1):
        low, high = figures[index], figures[index + 1]
        if high.start - low.end > 5 or low.number is None or high.number is None:
            continue
        joint = _RANGE.fullmatch(lower, low.end, high.start)
        if not joint or low.scale or "year" in (low.kind, high.kind):
            continue
        if "and" in joint[0] and not lower.endswith("between ", 0, low.start):
            continue
        kinds = {low.kind, high.kind} - {"number"}
        if len(kinds) <= 1 and abs(low.number) < abs(high.number).scaleb(-high.scale):
            unit, number = (
                "".join(kinds),
                low.number.scaleb(high.scale) if high.scale else low.number,
            )
            if lower.endswith(("bp", "bps", "point", "points", "cents"), 0, high.end):
                continue
            figures[index] = _quantity(low.start, low.end, number, unit, high.scale)
            figures[index + 1] = _quantity(high.start, high.end, high.number, unit, high.scale)
    return figures
