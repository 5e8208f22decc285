"""Shows a number or date as Excel does under the common cell formats, and else as its plain value.

A format is applied only if every part of it is understood, so a cell is never half formatted.
"""

import math
import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Decimal, localcontext
from functools import lru_cache

from babel.dates import format_datetime

CellValue = float | date | time | timedelta

# A format is read as a list of (code, text). The code "'" stands for text that is shown as it is.
_Parts = list[tuple[str, str]]
_PART = re.compile(
    r'"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|\[\$(?P<currency>[^]-]*)[^]]*\]'
    r"|(?P<plain>[-+$€£¥(): ])|(?P<space>_.)"
    r"|(?P<hidden>\*.|\[(?:black|blue|cyan|green|magenta|red|white|yellow|color ?\d+)\])"
    r"|am/pm|y+|m+|d+|h+|s+|.",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"['%]*(?P<whole>[#,]*[0,]*(?<!,))(?P<fraction>\.0*#*)?['%]*")
_LANGUAGE = re.compile(r"\[\$-([\w-]+)\]")
_ENGLISH = re.compile(r"en-|\w*09$")
# Excel shows these two built-in formats according to each computer's region.
_REGIONAL = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}
# Excel's codes, and Babel's for the same field.
_DATE_FIELDS = {"yy": "yy", "yyyy": "yyyy", "d": "d", "dd": "dd", "ddd": "EEE", "dddd": "EEEE"}
_DATE_FIELDS |= {"m" * length: "M" * length for length in range(1, 6)}
_TIME_FIELDS = {"h": "H", "hh": "HH", "s": "s", "ss": "ss", "am/pm": "a"}


@lru_cache(maxsize=4096, typed=True)
def format_cell(value: CellValue, number_format: str) -> str:
    """Return the text of a cell: `format_cell(7, "00000")` is "00007"."""
    shown = None
    if isinstance(value, date | time):
        shown = _format_date(value, number_format)
    elif isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value):
        shown = _format_number(Decimal(_plain_value(value)), _sections(number_format))
    return (shown or "").strip() or _plain_value(value)


def _plain_value(value: CellValue) -> str:
    if isinstance(value, float):
        digits = f"{value:.15G}"  # Excel keeps 15 digits
        return f"{Decimal(digits):f}" if 1e-9 <= abs(value) < 1 else digits
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return str(value).upper()  # for TRUE and FALSE


@lru_cache(maxsize=256)
def _sections(number_format: str) -> list[_Parts]:
    """Split a format into its sections for positive numbers, negative numbers, zero and text."""
    sections: list[_Parts] = [[]]
    for part in _PART.finditer(number_format):
        if part[0] == ";":
            sections.append([])
        elif part.lastgroup is None:
            sections[-1].append((part[0].lower(), part[0]))
        elif part.lastgroup != "hidden":
            sections[-1].append(("'", " " if part["space"] else part[part.lastgroup]))
    return sections


def _format_number(number: Decimal, sections: list[_Parts]) -> str | None:
    if any(code == "[" for parts in sections for code, _ in parts):
        return None  # a condition chooses the section
    sections = [parts for parts in sections if ("@", "@") not in parts] or sections
    index = 1 if number < 0 else 2 if number == 0 else 0
    parts = sections[index] if index < len(sections) else sections[0]
    sign = "-" if number < 0 and len(sections) == 1 else ""
    codes, texts = "".join(code for code, _ in parts), [text for _, text in parts]
    if re.fullmatch(r"'*" if number else r"['?]*", codes):  # such as an accountant's dash for 0
        return sign + "".join(text for code, text in parts if code == "'") if codes else None
    if re.fullmatch(r"'*0+('+0+)+'*", codes):  # such as 00000-0000
        digits = list(str(number).zfill(codes.count("0")))
        if not "".join(digits).isdigit() or len(digits) > codes.count("0"):
            return None
        return "".join(digits.pop(0) if code == "0" else text for code, text in parts)
    if not (found := _NUMBER.fullmatch(codes)) or not found["whole"]:
        return None
    whole, fraction = found["whole"], found["fraction"] or ""
    places = len(fraction[1:])
    with localcontext(rounding=ROUND_HALF_UP):
        rounded = f"{abs(number) * 100 ** codes.count('%'):.{places}f}"
    before, _, after = rounded.partition(".")
    before = before.lstrip("0").zfill(whole.count("0"))
    if "," in whole:
        before = re.sub(r"\B(?=(\d{3})+$)", ",", before)
    after = fraction[:1] + after.rstrip("0").ljust(fraction.count("0"), "0")
    texts[found.start("whole") : found.end("whole") + len(fraction)] = [before + after]
    return (sign if Decimal(rounded) else "") + "".join(texts)


def _format_date(value: date | time, number_format: str) -> str | None:
    language = _LANGUAGE.search(number_format)
    if language and not _ENGLISH.match(language[1]) and re.search("(?i)dd|mmm|yy", number_format):
        number_format = "m/d/yy h:mm" if "h" in number_format.lower() else "mm-dd-yy"
    parts = _sections(_REGIONAL.get(number_format, number_format))[0]
    if isinstance(value, time):
        moment = datetime.combine(date(2000, 1, 1), value)
    else:
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    if moment.year < 1900:  # Excel shows only ####
        return None
    if moment.microsecond >= 500_000 and moment.year < 9999:  # Excel rounds to the second
        moment += timedelta(seconds=1)
    codes = [code for code, _ in parts if code[0].isalpha()]
    neighbours = zip(["", *codes], [*codes[1:], ""], strict=False)
    shown = ""
    for code, text in parts:
        if code in ("'", "/", ".", ","):
            shown += text
            continue
        before, after = next(neighbours, ("", ""))
        if code in ("m", "mm") and (before.startswith("h") or after.startswith("s")):
            field = code  # minutes, and not the month
        elif code in _TIME_FIELDS:
            field = _TIME_FIELDS[code].lower() if "am/pm" in codes else _TIME_FIELDS[code]
        elif code in _DATE_FIELDS and isinstance(value, date):
            field = _DATE_FIELDS[code]
        else:
            return None
        shown += format_datetime(moment, field, locale="en")
    return shown
