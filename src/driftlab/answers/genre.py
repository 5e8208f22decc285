"""Tells code and other languages, in which every word counts, from English prose."""

import re

from driftlab.answers.text import fold_case, is_indented_code, unwrap, words
from driftlab.reasoning import final_text

_CODE_START = re.compile(
    r"""\{|<(?!(?:final_)?answer>)|\[\s*[{"]|(?:def|import|class)\ """
    r"|(?i:select\s[^.]*\bfrom\s|with\s+(?:recursive\s+)?\w+\s+as\s*\()"
)
_NAMES_A_LANGUAGE = re.compile(r"[`~]{3,}(?!text|plain|markdown|md\b|latex|math)\w")
_CODE_SIGNS = (
    "```",
    "~~~",
    '{"',
    '":',
    "SELECT ",
    "()",
    "==",
    "{\n",
    ");\n",
    "print(",
    "  return ",
)
_FOREIGN = frozenset(
    {"el", "la", "los", "las", "de", "del", "le", "les", "du", "des", "est", "une", "il", "di"}
    | {"der", "die", "das", "den", "und", "ist", "von", "het", "een", "van", "que", "por", "em"}
)
_ENGLISH = frozenset({"the", "of", "and", "is", "to", "with", "for", "were"})


def is_code(text: str) -> bool:
    """Whether all of a reply is code, in which every word counts."""
    reply = final_text(text)
    body = unwrap(reply)
    if body != reply and _NAMES_A_LANGUAGE.match(reply):
        return True
    return bool(_CODE_START.match(body)) or ("```" not in body and is_indented_code(body))


def has_code(text: str) -> bool:
    return is_code(text) or "```" in unwrap(text)


def is_english_prose(text: str) -> bool:
    if any(sign in text for sign in _CODE_SIGNS):
        return False
    vocabulary = words(fold_case(text))
    if not _ENGLISH.isdisjoint(vocabulary):
        return True
    return _FOREIGN.isdisjoint(vocabulary) and (
        text.isascii() or not any(letter.isalpha() and not letter.isascii() for letter in text)
    )
