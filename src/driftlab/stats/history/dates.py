"""Parses a label's dates that are not ISO 8601, by the one format that fits them all."""

import calendar
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import product

from driftlab.core.errors import DriftlabError
from driftlab.core.phrases import some_of

_WEEKDAY = "|".join((*calendar.day_name, *calendar.day_abbr))
_MONTH = "|".join((*calendar.month_name[1:], *calendar.month_abbr[1:], "Sept"))
_IN_WORDS = re.compile(
    rf"(?=.*(?:{_MONTH}|{_WEEKDAY}))(?:{_MONTH}|{_WEEKDAY}|st|nd|rd|th|[ap]m|gmt|utc|[\d\W])+", re.I
)
_IN_FIGURES = re.compile(r"\d+/\d\d?/\d+|\d\d?[.-]\d\d?[.-]\d{4}\b|\d{4}[.-]\d\d?[.-]\d\d?\b")
_MAYBE = re.compile(r"\d\d?[/.-]\d")  # or a version, or a share
_DATE_LABEL = re.compile(r"(?<![a-z])(?:date|day|month)|Date|DATE|Day|Month")
_FILLER = re.compile(rf"\b(?:{_WEEKDAY}|gmt|utc)\b|(?<=\d)(?:st|nd|rd|th)\b|[/.,-]", re.I)

_DAYS = (
    *("%d %m %Y", "%m %d %Y", "%Y %m %d", "%d %m %y", "%m %d %y", "%y %m %d"),
    *("%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y", "%b %Y", "%m %Y"),
)
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def read_dates(label: str, values: Iterable[str]) -> dict[str, datetime]:
    """Parse those of `values` that look like dates, which as text would sort out of order."""
    dates = [value for value in dict.fromkeys(values) if _is_date(label, value.strip())]
    readings = []
    for day in _DAYS:
        with suppress(ValueError):
            reading = {value: _read(value, day) for value in dates}
            readings += [reading] if reading not in readings else []
    if len(readings) == 1:
        return readings[0]
    if len(dates) == 1:  # which has no order to get wrong
        return {}
    why = "read in more than one way" if readings else "are not whole dates of one form"
    raise DriftlabError(
        f"The checks cannot be put in order, as the values of {label} ({some_of(dates, 3)}) {why}. "
        "Write them as year-month-day, such as 2026-02-01, and import the log again."
    )


def _is_date(label: str, value: str) -> bool:
    return bool(
        _IN_FIGURES.match(value)
        or _IN_WORDS.fullmatch(value)
        or (_DATE_LABEL.search(label) and _MAYBE.match(value))
    )


def _read(value: str, day: str) -> datetime:
    text = re.sub(r"(?i)\bsept\b", "Sep", " ".join(_FILLER.sub(" ", value).split()))
    for form, time in product(dict.fromkeys((day, day.replace("%b", "%B"))), _TIMES):
        with suppress(ValueError):
            return datetime.strptime(text, form + time).replace(tzinfo=UTC)
    raise ValueError(value)
