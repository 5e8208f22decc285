"""Writes out the short forms of business notes, so that "adj EPS" equals the words for it."""

import re

from driftlab.answers.text import fold_case, words

_CLIPPED = {
    "account": "acct",
    "adjusted": "adj",
    "approximately": "approx",
    "average": "avg",
    "comparable": "comp",
    "estimate": "est",
    "excluding": "excl",
    "government": "govt",
    "including": "incl",
    "international": "intl",
    "management": "mgmt",
    "points": "pts",
    "quarter": "qtr",
    "quarterly": "qtrly",
    "revenue": "rev revs",
    "share": "shr shrs",
    "versus": "vs",
    "year": "yr",
    "january": "jan",
    "february": "feb",
    "august": "aug",
    "september": "sep sept",
    "october": "oct",
    "november": "nov",
    "december": "dec",
}
_INITIALS = {
    "arr": "annual recurring revenue",
    "aum": "assets under management",
    "capex": "capital expenditure",
    "eps": "earnings per share",
    "fcf": "free cash flow",
    "ffo": "funds from operations",
    "fy": "fiscal year",
    "nii": "net interest income",
    "nim": "net interest margin",
    "noi": "net operating income",
    "opex": "operating expenses",
    "roe": "return on equity",
    "ytd": "year to date",
}
_WORDS = _INITIALS | {
    short: word for word, written in _CLIPPED.items() for short in written.split()
}
_PHRASES = {
    "10-k": "",
    "10-q": "",
    "r&d": "research and development",
    "chief executive officer": "CEO",
    "chief executive": "CEO",
    "chief financial officer": "CFO",
    "chief operating officer": "COO",
    "ex-": "excluding ",
    "y/y": "yoy",
    "q/q": "qoq",
    **{f"year{gap}over{gap}year": "yoy" for gap in " -"},
    **{f"{which} year": "yoy" for which in ("prior", "previous", "last")},
    **{f"year{gap}{which}": "yoy" for which in ("ago", "earlier") for gap in " -"},
    **{f"quarter{gap}over{gap}quarter": "qoq" for gap in " -"},
    **{f"{which} quarter": "qoq" for which in ("prior", "previous")},
}


def written_out(text: str) -> str:
    """Finding the forms that are present is far quicker than one search for all."""
    for short in _WORDS.keys() & words(fold_case(text)):
        text = re.sub(rf"(?i)\b{short}\b", _WORDS[short], text)
    lower = fold_case(text)
    for phrase, canonical in _PHRASES.items():
        if phrase in lower:
            text = re.sub(rf"(?i)\b{re.escape(phrase)}\b", canonical, text)
    return text


def is_short_form(word: str) -> bool:
    return word.lower() in _WORDS
