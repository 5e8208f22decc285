"""Finds a second option that a reply puts forward, beside or in place of the one it picked."""

import re

from driftlab.answers.choices import REJECTS, option_with_text
from driftlab.answers.question import Question

_REACH = 120  # characters after the pick
_LETTER = re.compile(r"(?<![\w'°^/+*=-])[A-Z](?![\w'])")
_STANDS = re.compile(
    r"[ ).]*(?:\Z|\n)|\)?[,;] |\)? (?:- [A-Z]\b|and [(A-Z]|is (?:also )?(?:correct|right))"
)
_OPENS_AN_ITEM = r"(?:^[^\w\n]{0,6}(?:\w{1,10} ?\d{0,3}[.):] )?|, (?=\w+(?:,|\.?$)))"


def has_rival(text: str, picked: str, question: Question) -> bool:
    """Whether `picked` is only part of what plain text answers, as in "B; C" or "B. No, C"."""
    if not question.options:
        return False
    if not question.lettered:
        labels = "|".join(map(re.escape, question.options.values()))
        listed = re.findall(rf"{_OPENS_AN_ITEM}({labels})(?= ?(?:$|[.,;(–—-]))", text, re.M)
        return len(set(listed)) > 1 and (question.several or len(text) < _REACH)
    if text.startswith("None of") and len(text) < _REACH:
        return not question.options.get(picked, "").startswith("None")
    ours = set(_LETTER.findall(picked))
    named = [found for found in _LETTER.finditer(text) if found[0] in question.options]
    if question.picks_many and len(ours) == 1 and any(found[0] not in ours for found in named):
        return True
    last = next((found for found in reversed(named) if found[0] in ours), None)
    if last is None or len(text) - last.end() > _REACH + len(question.options[last[0]]):
        return False
    rest = _after_option(text[last.end() :], last[0], question)
    if option_with_text(rest.strip(" .:()"), question) not in (None, *ours):
        return True
    return any(
        _STANDS.match(_after_option(rest[found.end() :], found[0], question))
        and not REJECTS.search(rest[: found.start()].rpartition(". ")[2])
        and not rest.endswith(("not ", "not (", "than ", "than ("), 0, found.start())
        for found in _LETTER.finditer(rest)
        if found[0] in question.options and found[0] not in ours
    )


def _after_option(rest: str, letter: str, question: Question) -> str:
    """What follows a letter, without that option's own text."""
    said, own = rest.lstrip(" .:()-"), question.options[letter]
    return said[len(own) :] if own and said.casefold().startswith(own.casefold()) else rest
