"""Gives a short form and the words for it one spelling, so that notes equal their long form."""

import re

from driftlab.answers.text import fold_case, words

# In capitals, most of these are something else.
_CLIPPED = {
    "acct": "account",
    "adj": "adjusted",
    "approx": "approximately",
    "avg": "average",
    "comp": "comparable",
    "excl": "excluding",
    "govt": "government",
    "incl": "including",
    "intl": "international",
    "mgmt": "management",
    "pts": "points",
    "qtr": "quarter",
    "qtrly": "quarterly",
    "rev": "revenue",
    "sept": "september",
    "shr": "share",
    "vs": "versus",
    "yr": "year",
}
# These stay short, since FCF is not cash flow with one more word.
MEASURES = {
    "ARR": "annual recurring revenue",
    "AUM": "assets under management",
    "FCF": "free cash flow",
    "FFO": "funds from operations",
    "NII": "net interest income",
    "NIM": "net interest margin",
    "NOI": "net operating income",
    "ROE": "return on equity",
    "YTD": "year to date",
}
_INITIALS = MEASURES | {
    "CEO": "chief executive officer",
    "CFO": "chief financial officer",
    "COO": "chief operating officer",
}
_PHRASES = {
    **{phrase: initials for initials, phrase in _INITIALS.items()},
    "chief executive": "CEO",
    "year-to-date": "YTD",
    "r&d": "research and development",
    "y/y": "yoy",
    "q/q": "qoq",
    **{f"year{gap}over{gap}year": "yoy" for gap in " -"},
    **{f"{which} year": "yoy" for which in ("prior", "previous", "last")},
    **{
        f"{link} a year {which}": f"{link} yoy"
        for link in ("from", "than")
        for which in ("ago", "earlier")
    },
    **{f"quarter{gap}over{gap}quarter": "qoq" for gap in " -"},
    **{f"{which} quarter": "qoq" for which in ("prior", "previous")},
}
_WORDS = {
    **_CLIPPED,
    **{initials.lower(): initials for initials in _INITIALS},
    "capex": "capital expenditure",
    "eps": "earnings per share",
    "opex": "operating expenses",
}


def one_spelling(text: str) -> str:
    """Finding the forms that are present is far quicker than one search for all."""
    for short in _WORDS.keys() & words(fold_case(text)):
        spelled = f"{short}|{short.title()}" + ("" if short in _CLIPPED else f"|{short.upper()}")
        text = re.sub(rf"\b(?:{spelled})\b", _WORDS[short], text)
    lower = fold_case(text)
    for phrase, spelling in _PHRASES.items():
        if phrase in lower:
            text = re.sub(rf"(?i)\b{re.escape(phrase)}\b", spelling, text)
    return text
