"""The words and signs that give a number its value, scale and unit. Keys are in lower case."""

import math
from fractions import Fraction


def _table(spellings: dict[str, str]) -> dict[str, str]:
    return {
        spelling.replace("_", " "): name
        for name, written in spellings.items()
        for spelling in written.split()
    }


CURRENCY_SIGNS = _table(
    {
        "USD": "$ us$ u.s.$ usd",
        "EUR": "€ eur",
        "GBP": "£ gbp",
        "JPY": "¥ jpy",
        "CNY": "cn¥ cny rmb",
        "INR": "₹ inr rs rs.",
        "KRW": "₩ krw",
        "CAD": "c$ ca$ cad",
        "AUD": "a$ au$ aud",
        "NZD": "nz$ nzd",
        "HKD": "hk$ hkd",
        "SGD": "s$ sgd",
        "BRL": "r$ brl",
    }
) | {code.lower(): code for code in ("CHF", "SEK", "NOK", "DKK", "MXN", "ZAR", "PLN", "AED", "BTC")}

# A capital changes what these are: Mb is not MB, nor mW MW.
BY_CASE = frozenset({"kb", "mb", "gb", "tb", "kw", "mw", "gw", "kwh", "mwh", "gwh"})
_NAMED = _table(
    {
        "USD": "dollar dollars us_dollars u.s._dollars",
        "CAD": "canadian_dollars",
        "AUD": "australian_dollars",
        "EUR": "euro euros",
        "GBP": "pound pounds",
        "JPY": "yen",
        "CNY": "yuan",
        "INR": "rupees",
        "CHF": "francs swiss_francs",
        "%": "% ％ percent per_cent pct",
        "pp": "percentage_point percentage_points pp ppt",
        "x": "× times",
        "seconds": "second seconds sec secs",
        "ms": "ms millisecond milliseconds",
        "minutes": "minute minutes min mins",
        "hours": "hour hours hr hrs",
        "days": "day days",
        "business days": "business_day business_days working_days",
        "weeks": "week weeks",
        "months": "month months",
        "quarters": "quarters",
        "years": "year years yr yrs",
        "am": "am a.m.",
        "pm": "pm p.m.",
        "mg": "mg milligrams",
        "mcg": "mcg µg micrograms",
        "g": "g gram grams",
        "kg": "kg kilogram kilograms",
        "lb": "lb lbs",
        "oz": "oz ounces",
        "tons": "ton tons tonnes",
        "ml": "ml",
        "litres": "litres liters",
        "cm": "cm",
        "metres": "metres meters",
        "km": "km kilometres kilometers",
        "miles": "mile miles",
        "feet": "ft feet",
        "°c": "°c degrees_celsius",
        "°f": "°f degrees_fahrenheit",
    }
) | {unit: unit for unit in BY_CASE}

# Each spelling's unit, and the power of ten that converts to it.
UNITS = {spelling: (unit, 0) for spelling, unit in (CURRENCY_SIGNS | _NAMED).items()} | {
    spelling: (unit, -2)
    for spelling, unit in _table(
        {"%": "bp bps basis_point basis_points", "USD": "¢ cent cents", "GBP": "pence"}
    ).items()
}
CURRENCIES = frozenset(CURRENCY_SIGNS.values())

# Units that measure one kind of thing, with the size of each in the smallest of them.
_SIZES: tuple[dict[str, float], ...] = (
    {"ms": 1, "seconds": 1e3, "minutes": 6e4, "hours": 3.6e6, "days": 8.64e7, "weeks": 6.048e8}
    | {"months": 2.63e9, "quarters": 7.89e9, "years": 3.156e10},
    {"mcg": 1, "mg": 1e3, "g": 1e6, "oz": 2.835e7, "lb": 4.536e8, "kg": 1e9, "tons": 1e12},
    {"cm": 1, "feet": 30.48, "metres": 100, "km": 1e5, "miles": 160_934},
    {"ml": 1, "litres": 1e3},
)
_CONVERSION_SLACK = 0.1  # four weeks may be meant as a month


def may_convert(a: str, b: str) -> bool:
    """Whether two canonical figures may be one amount in two units, as 1 year and 12 months are."""
    (x, _, unit), (y, _, other) = a.partition(" "), b.partition(" ")
    for sizes in _SIZES:
        if unit != other and unit in sizes and other in sizes:
            ours, theirs = float(Fraction(x)) * sizes[unit], float(Fraction(y)) * sizes[other]
            return math.isclose(ours, theirs, rel_tol=_CONVERSION_SLACK)
    return False


SCALES = {
    spelling: int(power)
    for spelling, power in _table(
        {
            "2": "hundred",
            "3": "k thousand thousands",
            "4": "万",
            "5": "lac lacs lakh lakhs",
            "6": "m mm mn mln mil mio million millions",
            "7": "cr crore crores",
            "8": "亿 億",
            "9": "b bn bln bil billion billions",
            "12": "t tn trn trillion trillions",
        }
    ).items()
}

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBER_WORDS = {word: value for value, word in enumerate(_SMALL.split())} | {
    word: 10 * value for value, word in enumerate(_TENS.split(), 2)
}

_MONTHS = "january february march april may june july august september october november december"
MONTH_NAMES = tuple(_MONTHS.split())
MONTHS = {"sept": 9} | {
    spelling: number for number, name in enumerate(MONTH_NAMES, 1) for spelling in (name, name[:3])
}
QUARTERS = {"first": 1, "second": 2, "third": 3, "fourth": 4}
