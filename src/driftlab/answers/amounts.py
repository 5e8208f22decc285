"""Reads one amount in lower-cased text: its digits or words, with sign, scale and unit."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import NamedTuple

from text_to_num import alpha2digit

from driftlab.answers import units


class Figure(NamedTuple):
    start: int
    end: int
    value: str  # equal for equal figures: "1200000000 USD", "-4.1", "0.25%", "2024-12-31", "Q3"
    kind: str  # the unit; else "number", "year", "date", "period" or "id"
    number: Decimal | None = None  # with the digits as written, so its exponent is its precision
    scale: int = 0  # the power of ten that a word such as "million" contributed


def any_of(spellings: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(spellings, key=lambda text: (-len(text), text))))


_NUMERAL = re.compile(
    r"""(?P<european>\d{1,3}(?:\.\d{3})+,\d{1,2}(?!\d)|\d+,\d{1,2}(?=\s?(?:€|eur|[mb]illion|mio|bn)|\s%)
        |(?:(?<=€)|(?<=€\ )|(?<=eur\ ))\d+,\d{1,2}(?![\d,]))
      | (?P<fraction>(?<![/$€£])\d{1,3}/[1-9]\d{0,2}(?![\d/]|[.,]\d))
      | (?P<dotted>\d+(?:\.\d+){2,})
      | (?:\d{1,3}(?:(?:,\d\d){0,8}(?:,\d{3})+|(?:['\u202f\u2009]\d{3})+)(?!\d)|\d+)
        (?:\.\d+)?(?:e[+-]?\d{1,3}(?![a-z\d]))?""",
    re.X,
)
_UNGROUPED = str.maketrans("", "", ",'\u202f\u2009")
_GAP = r"[ \xa0\u202f\u2009]"
_CURRENCY = any_of(units.CURRENCY_SIGNS)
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
            (?P<scale>{any_of(units.SCALES)})(?![a-z\d&]))?
         (?:\*{{0,2}}(?:{_GAP}|-)?(?!(?:{_CURRENCY}){_GAP}{{0,2}}\(?\d)  # the next figure's sign
            (?P<unit>{any_of(units.UNITS)})(?![a-z]))?
         (?P<late_close>\))?""",
    re.X,
)
_POWER = re.compile(r"\^\(?(-?\d{1,2})(?![.,]?\d)\)?|(⁻?[⁰¹²³⁴-⁹]{1,2})")
WORD_BEFORE = re.compile(r"([a-z]+)\.?\s\Z")
CODE = re.compile(r"[a-z\d]+(?:[_-]\d[a-z\d]*|_[a-z\d]+)*(?:\.\d+)*")
_LETTERS = re.compile(r"[a-z][a-z\d]*|[¼-¾⅐-⅞]")
_SPELLED = re.compile(
    rf"\b(?:(?P<quarter>{any_of(units.QUARTERS)})[ -](?P<part>quarter|half)\b"
    rf"|(?P<word>{any_of(units.NUMBER_WORDS)})\b"
    rf"(?:(?<=ty)[ -](?P<ones>one|two|three|four|five|six|seven|eight|nine)\b)?)"
)
_LONG_SPELLED = re.compile(
    rf"[a-z]+(?:[ -](?:and |point )?(?:{any_of(units.NUMBER_WORDS)}|hundred|thousand|[mb]illion)"
    r"\b){1,16}"
)
_LAST_SCALE = re.compile(r"((?:(?!thousand|illion).)*) (?:thousand|[mb]illion)")
_RANGE = re.compile(r"\s?[-–]\s?|\sto\s|\sand\s")
_LINKING = frozenset({"is", "was", "were", "are", "of", "to", "at", "from", "by", "and", "or"})
_SIGNED_BY_BRACKETS = frozenset({"", "%", "pp", "x", *units.CURRENCIES})
_MULTIPLIES = re.compile(r"(?:(?<=\ .)\ |(?<=×)|(?<=\ times)\ )(?!20\d\d\ [a-z])\(?-?[$€£]?\d")
_SENTENCE_GOES_ON = re.compile(r"[,.;]| [a-z]")


def amount_at(lower: str, floor: int, start: int) -> Figure:
    """Read the amount whose digits begin at `start`, looking back as far as `floor`."""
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
    elif (power := _POWER.match(lower, end)) and digits.isdigit() and len(digits) < 6:
        exponent = int(unicodedata.normalize("NFKC", power[1] or power[2]).replace("−", "-"))
        if int(digits) and lower[start - 1 : start] not in ("$", "€", "£"):  # else a footnote
            return _with_affixes(lower, floor, start, power.end(), str(Decimal(digits) ** exponent))
    elif digits.isdigit():
        if start > floor and lower[start - 1] == "." and lower[start - 2 : start - 1] in " $(-−\n":
            digits, start = f".{digits}", start - 1
        elif digits[0] == "0" and len(digits) > 2:
            return Figure(start, end, digits, "id")
    if lower.endswith("item ", 0, start) and (code := CODE.match(lower, start)):
        return Figure(start, code.end(), f"Item {code[0].upper()}", "id")
    return _with_affixes(lower, floor, start, end, digits.translate(_UNGROUPED))


def spelled_amounts(lower: str, present: Iterable[str]) -> Iterator[Figure]:
    """Find numbers that are written in words, searching only for the words that are `present`."""
    openers = {*present, *(units.QUARTERS if "quarter" in lower or "half" in lower else ())}
    starts = sorted(found.start() for word in openers for found in re.finditer(word, lower))
    position = 0
    for start in starts:
        if start < position or not (match := _SPELLED.match(lower, start)):
            continue
        floor, position = max(position, match.start() - 9), match.end()
        if match["quarter"]:
            period = f"{match['part'][0].upper()}{units.QUARTERS[match['quarter']]}"
            yield Figure(*match.span(), period, "period")
            continue
        number = units.NUMBER_WORDS[match["word"]] + units.NUMBER_WORDS.get(match["ones"], 0)
        digits, end = _long_spelled(lower, match.start()) or (str(number), match.end())
        figure = _with_affixes(lower, floor, match.start(), end, digits)
        position = figure.end
        if number != 1 or figure.end > match.end():  # a bare "one" is mostly a pronoun
            yield figure


def _long_spelled(lower: str, start: int) -> tuple[str, int] | None:
    """Return the digits and end of a number in several words, less a lone scale word."""
    if not (run := _LONG_SPELLED.match(lower, start)):
        return None
    said = scaled[1] if (scaled := _LAST_SCALE.fullmatch(run[0])) else run[0]
    digits = alpha2digit(said, "en", 0)
    return (digits, start + len(said)) if re.fullmatch(r"\d+(?:\.\d+)?", digits) else None


def _prefix(lower: str, floor: int, start: int) -> re.Match[str] | None:
    """Match the sign and currency before a figure. The pattern is slow, so it sees little text."""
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
            elif named == "x" and _MULTIPLIES.match(lower, suffix.end("unit")):
                pass  # "7 times 13" holds no multiple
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
    return quantity(start, end, number.copy_negate() if negative else number, unit, scale)


def _is_aside(lower: str, start: int, end: int) -> bool:
    """Whether brackets hold a remark, as in "deposits ($5 billion) grew", and not a loss."""
    word = WORD_BEFORE.search(lower, max(0, start - 16), start)
    return bool(word and word[1] not in _LINKING and _SENTENCE_GOES_ON.match(lower, end))


def _is_year(number: Decimal) -> bool:
    return 1800 <= number <= 2100 and number == int(number)


def quantity(start: int, end: int, number: Decimal, unit: str = "", scale: int = 0) -> Figure:
    digits = f"{number:f}" if number else "0"
    if "." in digits:
        digits = digits.rstrip("0").rstrip(".")
    value = digits + unit if unit in ("", "%", "x") else f"{digits} {unit}"
    return Figure(
        start, end, value, unit or ("year" if _is_year(number) else "number"), number, scale
    )


def share_range_units(figures: list[Figure], lower: str) -> list[Figure]:
    """Give both ends of a range its unit and scale, as in "$1.2-1.5 billion"."""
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
            figures[index] = quantity(low.start, low.end, number, unit, high.scale)
            figures[index + 1] = quantity(high.start, high.end, high.number, unit, high.scale)
    return figures
