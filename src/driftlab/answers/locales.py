"""Rewrites numbers such as 250.000 or 12 500 in the English form that the figure reader takes."""

import re
from functools import cache

from driftlab.answers.language import is_english, is_european
from driftlab.core.errors import DriftlabError

_SPACES = " \xa0\u202f\u2009"
_NUMERAL = re.compile(
    rf"(?<![\w.,/])(?:[1-9]\d{{0,2}}(?:[{_SPACES}]\d{{3}})+(?!\d)(?:[.,]\d+)?|\d+(?:[.,'’]\d+)+)"
)
# Forms that English does not use, or that a euro sign follows.
_FOREIGN_FORM = re.compile(
    r"(?<![\w.,$£/])[1-9]\d{0,2}(?: \d{3})+(?!\d|[.,]\d{3})|[.,]\d{3} ?€|\A-?\d+,\d{1,2}\Z"
)
_SPACED_GROUP = re.compile(r" \d{3}")
_ROUND_THOUSANDS = re.compile(r"(?<![\d.,$£])[1-9]\d{0,2}\.\d\d0(?!\d)")
_MAY_DIFFER = re.compile(r"\d[., ]\d")
_DECIMAL_COMMA_LOCALE = "de"


def locale_readings(text: str, locale: str | None, *, european_prompt: bool = False) -> list[str]:
    """Return the text with English numbers. With no locale, an ambiguous text has two readings."""
    if not _MAY_DIFFER.search(text) and (not locale or (text.isascii() and "'" not in text)):
        return [text]
    if locale:
        return [_rewritten(text, locale)]
    may_be_foreign = len(text) < 40 or "€" in text or _SPACED_GROUP.search(text)  # a quicker test
    is_ambiguous = (may_be_foreign and _FOREIGN_FORM.search(text)) or (
        not is_english(text)
        and (european_prompt or is_european(text) or _ROUND_THOUSANDS.search(text))
    )
    other = _rewritten(text, _DECIMAL_COMMA_LOCALE) if is_ambiguous else text
    return [text] if other == text else [text, other]


def check_locale(locale: str) -> None:
    from babel import UnknownLocaleError

    try:
        _symbols(locale)
    except (UnknownLocaleError, ValueError):
        raise DriftlabError(
            f"locale={locale} is not a known locale. Write one such as de, fr or de_CH."
        ) from None


@cache
def _symbols(locale: str) -> tuple[str, str]:
    """The locale's name as Babel spells it, and its group separator."""
    from babel.numbers import get_group_symbol

    name = locale.replace("-", "_")
    return name, get_group_symbol(name)


def _rewritten(text: str, locale: str) -> str:
    from babel.numbers import NumberFormatError, get_decimal_symbol, parse_decimal

    name, group = _symbols(locale)
    decimal_comma = get_decimal_symbol(name) == ","

    def english(numeral: re.Match[str]) -> str:
        separators = f"[{_SPACES}'’]" if decimal_comma or group != "," else "['’]"
        try:
            number = parse_decimal(re.sub(separators, group, numeral[0]), name, strict=True)
        except NumberFormatError:  # such as a date, a version, or a number in English form
            return numeral[0]
        return f"{number:,f}" if len(f"{number:f}") < len(numeral[0]) else f"{number:f}"

    return _NUMERAL.sub(english, text)
