"""Gives every query of a run the same "now", so that time passing is not read as drift."""

from datetime import datetime

from driftlab.answers.sql_text import tokens

_KEYWORDS = {
    "current_date": "%Y-%m-%d",
    "current_time": "%H:%M:%S",
    "current_timestamp": "%Y-%m-%d %H:%M:%S",
}
# How many arguments come before the time, which means "now" when it is left out.
_FUNCTIONS = dict.fromkeys(("date", "time", "datetime", "julianday", "unixepoch", "timediff"), 0)
_FUNCTIONS["strftime"] = 1


def pin_clock(query: str, now: datetime) -> str:
    """`query` with each reading of the clock replaced by `now`."""
    moment = f"'{now.strftime(_KEYWORDS['current_timestamp'])}'"
    edits: list[tuple[int, int, str]] = []
    calls: list[tuple[str, int]] = []  # each open bracket's function, and its commas so far
    previous = ""
    for token in tokens(query):
        word = token.word
        if word == "(":
            calls.append((previous, 0))
        elif word == "," and calls:
            calls[-1] = calls[-1][0], calls[-1][1] + 1
        elif word == ")" and calls:
            name, commas = calls.pop()
            arguments = commas + (previous != "(")
            if _FUNCTIONS.get(name) == arguments:
                edits.append((token.start, token.start, ", " * arguments + moment))
        elif word in _KEYWORDS and previous not in (".", "as"):
            edits.append((token.start, token.end, f"('{now.strftime(_KEYWORDS[word])}')"))
        elif word in ("'now'", '"now"') and any(name in _FUNCTIONS for name, _ in calls):
            edits.append((token.start, token.end, moment))
        previous = word
    for start, end, text in reversed(edits):
        query = query[:start] + text + query[end:]
    return query
