"""Give every query of a run the same "now", so that time passing is not mistaken for drift."""

from datetime import datetime

from driftlab.answers.sql_text import tokens

_KEYWORD_FORMATS = {
    "current_date": "%Y-%m-%d",
    "current_time": "%H:%M:%S",
    "current_timestamp": "%Y-%m-%d %H:%M:%S",
}
# The position of each function's time argument, which defaults to "now" when omitted.
_TIME_ARGUMENT_POSITIONS = dict.fromkeys(
    ("date", "time", "datetime", "julianday", "unixepoch", "timediff"), 0
)
_TIME_ARGUMENT_POSITIONS["strftime"] = 1


def pin_clock(query: str, now: datetime) -> str:
    """Return `query` with each use of the current date or time replaced by `now`."""
    moment = f"'{now.strftime(_KEYWORD_FORMATS['current_timestamp'])}'"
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
            if _TIME_ARGUMENT_POSITIONS.get(name) == arguments:
                edits.append((token.start, token.start, ", " * arguments + moment))
        elif word in _KEYWORD_FORMATS and previous not in (".", "as"):
            edits.append((token.start, token.end, f"('{now.strftime(_KEYWORD_FORMATS[word])}')"))
        elif word in ("'now'", '"now"') and any(
            name in _TIME_ARGUMENT_POSITIONS for name, _ in calls
        ):
            edits.append((token.start, token.end, moment))
        previous = word
    for start, end, text in reversed(edits):
        query = query[:start] + text + query[end:]
    return query
