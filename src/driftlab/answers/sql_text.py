"""Reads SQL as text: its tokens, and the parts of its outermost query."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<skip>\s+|--[^\n]*|/\*.*?(?:\*/|\Z))
      | '(?:[^']|'')*+' | "(?:[^"]|"")*+" | `[^`\n]*` | \[[^\]\[\n]*\] | \w+ | .""",
    re.S | re.X,
)
_AFTER_SELECT_LIST = frozenset(
    {"from", "where", "group", "order", "limit", "union", "intersect", "except", ";"}
)


class SqlToken(NamedTuple):
    text: str
    start: int
    depth: int  # how many brackets are open around it

    @property
    def word(self) -> str:
        return self.text.lower()

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def tokens(sql: str, start: int = 0) -> Iterator[SqlToken]:
    """Everything but white space and comments. A quoted string or name is one token."""
    depth = 0
    for match in _TOKEN.finditer(sql, start):
        if not match["skip"]:
            depth -= match[0] == ")"
            yield SqlToken(match[0], match.start(), depth)
            depth += match[0] == "("


def orders_rows(sql: str) -> bool:
    """Whether the outermost query has an ORDER BY."""
    return any(token.depth == 0 and token.word == "order" for token in tokens(sql))


def with_ties_broken(sql: str, columns: int, direction: str) -> str | None:
    """The query, ordered last of all by each of its columns. None if it has no outermost LIMIT."""
    limit = next((t for t in tokens(sql) if t.depth == 0 and t.word == "limit"), None)
    if limit is None:
        return None
    keys = ", ".join(f"{column} {direction}" for column in range(1, columns + 1))
    joint = "," if orders_rows(sql) else "ORDER BY"
    return f"{sql[: limit.start]}\n{joint} {keys} {sql[limit.start :]}"


def select_list(sql: str) -> list[str]:
    """The outermost query's column expressions, or nothing where `*` hides them."""
    expressions: list[str] = []
    start = None
    for token in (*tokens(sql), SqlToken(";", len(sql), 0)):
        if token.depth:
            continue
        if start is None:
            start = token.end if token.word == "select" else None
        elif token.word in ("distinct", "all") and not sql[start : token.start].strip():
            start = token.end
        elif token.word == "," or token.word in _AFTER_SELECT_LIST:
            expressions.append(sql[start : token.start].strip())
            start = token.end
            if token.word != ",":
                break
    return [] if any(text.endswith("*") for text in expressions) else expressions
