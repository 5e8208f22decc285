"""Pulls the query out of a reply. Safety is the engine's job; this only finds where SQL is."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from driftlab.answers.json_text import parse_json
from driftlab.answers.sql_text import SqlToken, tokens
from driftlab.answers.text import unwrap
from driftlab.core.reasoning import final_text

_NAME = r"""(?:[\w.]+|"[^"\n]+"|`[^`\n]+`|\[[^\]\n]+\])"""
# Writes are found too, so that the SELECT inside or after one is never run in its place.
_STATEMENT = re.compile(
    rf"""\b(?:select\b | values\s*\(
      | with\s+(?:recursive\s+)?{_NAME}\s*(?:\([^()]*\)\s*)?as\s*(?:not\s+)?(?:materialized\s*)?\(
      | (?:insert|replace)\s+(?:or\s+\w+\s+)?into\b | delete\s+from\b | update\s+{_NAME}\s+set\b
      | (?:create|drop|alter)\s+(?:\w+\s+)?(?:table|view|index|trigger)\b
      | (?:attach|detach)\s+(?:database\b|['"]) | pragma\s+\w | explain\s+(?:query|select)\b
      | (?:vacuum|reindex|analyze|begin|commit|rollback)\s*(?:;|\Z|into\b|transaction\b))""",
    re.I | re.X,
)
_BLOCK = re.compile(
    r"(?P<fence>```+|~~~+)(?:[ \t]*(?!select\b)[\w+-]*[ \t]*\r?\n|sql(?:ite)?\b)?"
    r"(?P<code>.*?)(?:(?P=fence)|\Z)|[<\[]sql[>\]](?P<tagged>.*?)(?:[<\[]/sql[>\]]|\Z)",
    re.I | re.S,
)
_ASIDE = re.compile(r"\b(?:alternative\w*|or|also|example|if you|equivalent\w*|another)\b", re.I)
_INSIDE_A_QUERY = re.compile(r"(?:\(|\b(?:union|union all|intersect|except))\s*\Z", re.I)
_SETS_APART = re.compile(r"(?:\A|[\n:`])[\s*>\"]*\Z")
_CONTINUES = re.compile(
    r"(?:select|from|where|group\s+by|order\s+by|having|limit|offset|union|intersect|except|window"
    r"|join|(?:inner|left|right|full|cross|natural)\s+(?:outer\s+)?join|on|using|and|or|as|case"
    r"|when|then|else|end|not|in|is|like|between|asc|desc|fetch|qualify)\b",
    re.I,
)
_PROSE_LINE = re.compile(
    r"""#+ |\*\*|\d+\. |\(?[A-Za-z][a-z' ]*:(?!\w)|\(?[A-Z][a-z']*,? +[\w`'"]"""
)
# These could also continue a query, so they end one only after a blank line.
_PROSE_PARAGRAPH = re.compile(r"[-*>|] |[a-z']+(?: [a-z']+){3}")
_INCOMPLETE = "incomplete input"
_SYNTAX_ERRORS = ("syntax error", _INCOMPLETE, "unrecognized token")
_MAX_CANDIDATES = 50
# Each line that looks like prose costs a parse of all before it, and a reply may loop for ever.
_MAX_DOUBTS = 50
_MAX_LINE = 2_000  # characters


def extract_query(text: str) -> str | None:
    """The SQL that a reply offers, or None. Several statements in a row are kept together."""
    text = final_text(text)
    parsed = parse_json(unwrap(text))
    if parsed and isinstance(parsed.value, dict):
        named = [v for k, v in parsed.value.items() if re.search("sql|query", k, re.I)]
        text = next((value for value in named if isinstance(value, str)), "")
    opening = _STATEMENT.match(text)
    if opening and not opening[0].split()[0].istitle() and _parses(whole := _statement(text, 0)):
        return whole
    chosen, position = None, 0
    for block in _BLOCK.finditer(text):
        query = _in_block(block["code"] or block["tagged"] or "")
        # A later block is the final version, unless it is offered as an extra.
        is_extra = _ASIDE.search(text, position, block.start())
        if query and (chosen is None or (_reads(query) and not (is_extra and _reads(chosen)))):
            chosen = query
        position = block.end()
    return chosen or _in_prose(text)


def _reads(query: str) -> bool:
    return next(tokens(query)).word in ("select", "with", "values")


def _in_block(code: str) -> str | None:
    first = next(tokens(code), None)
    if first and _STATEMENT.match(code, first.start):
        return _statement(code, first.start)
    return _in_prose(code)


def _in_prose(text: str) -> str | None:
    """The first statement that is surely meant as SQL; else the one most like it."""
    doubtful: list[tuple[tuple[bool, ...], str]] = []
    covered = 0
    for match in islice(_STATEMENT.finditer(text), _MAX_CANDIDATES):
        start, keyword = match.start(), match[0].split()[0]
        before = text[max(0, start - 200) : start]
        if start < covered or _INSIDE_A_QUERY.search(before):
            continue
        query = _statement(text[: _closing_mark(text, start)], start)
        parses, has_source = _parses(query), bool(re.search(r"\bfrom\b", query, re.I))
        set_apart = bool(_SETS_APART.search(before))
        # English such as "Select the rows from t" and "a SELECT statement" parses too.
        if set_apart and not keyword.istitle() and (parses or (keyword.isupper() and has_source)):
            if has_source or not before.endswith("`"):
                return query
            continue
        if has_source or set_apart:
            doubtful.append(((parses, has_source, keyword.isupper()), query))
        covered = start + len(query) if parses else covered
    return max(doubtful, key=lambda candidate: candidate[0])[1] if doubtful else None


def _closing_mark(text: str, start: int) -> int:
    """Where the inline code, quotation or bold text that opens just before `start` ends."""
    mark = next((mark for mark in ("`", '"', "**") if text.endswith(mark, 0, start)), None)
    if mark is None or (nearest := text.find(mark, start)) < 0:
        return len(text)
    if _parses(text[start:nearest]):
        return nearest
    return max(nearest, text.rfind(mark, start, _line_end(text, nearest)))


def _line_end(text: str, start: int) -> int:
    end = text.find("\n", start, start + _MAX_LINE)
    return min(len(text), start + _MAX_LINE) if end < 0 else end


def _statement(text: str, start: int) -> str:
    """Return the SQL from `start` on. Prose after it is cut off, but a broken clause is kept."""
    end = start
    previous = None
    doubts = iter(range(_MAX_DOUBTS))
    for token in tokens(text, start):
        if previous and previous.text == ";" and token.text != ";":
            if not _STATEMENT.match(text, token.start) or _is_sentence(text, token):
                break
        elif previous and _ends_sql(text, start, previous, token, doubts):
            break
        if token.text != ";":
            end = token.end
        previous = token
    return text[start:end]


def _is_sentence(text: str, token: SqlToken) -> bool:
    line = text[token.start : _line_end(text, token.start)]
    return token.text.istitle() and not _parses(line.rstrip("; "))


def _ends_sql(
    text: str, start: int, previous: SqlToken, token: SqlToken, doubts: Iterator[int]
) -> bool:
    if text.startswith(("```", "~~~", "<|", "</"), token.start):
        return True
    breaks = text.count("\n", previous.end, token.start)
    if token.depth or not (breaks or token.text == "."):
        return False
    line = text[token.start : _line_end(text, token.start)].rstrip()
    if token.text == ".":
        looks_like_prose = not line[1:2].strip()
    elif _CONTINUES.match(line):
        looks_like_prose = token.text.istitle() and line.endswith((".", ":"))
    else:
        after_blank_line = breaks > 1 and _PROSE_PARAGRAPH.match(line)
        looks_like_prose = bool(_PROSE_LINE.match(line) or after_blank_line)
    if not looks_like_prose or next(doubts, None) is None:
        return False
    if not _parses(text[start : previous.end]):
        return False
    # "Order By Age. It lists" and "100. * x" look like prose too, so the parser has the last word.
    if token.text != ".":
        line = line.partition(". ")[0].rstrip(".:")
    objection = _syntax_error(text[start : token.start] + line)
    return objection is not None and (objection != _INCOMPLETE or line.endswith("."))


def _parses(query: str) -> bool:
    return _syntax_error(query) is None


def _syntax_error(query: str) -> str | None:
    """Return SQLite's syntax error, if any. The authorizer keeps the query from running."""
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.set_authorizer(lambda *_: sqlite3.SQLITE_DENY)
        try:
            connection.execute(query)
        except (sqlite3.Error, ValueError) as error:
            return next((sign for sign in _SYNTAX_ERRORS if sign in str(error)), None)
    return None
