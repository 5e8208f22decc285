"""Finds the answer in a sentence that otherwise only repeats the question."""

import re

from driftlab.answers.text import sentences

_LONGEST = 240  # characters
_ASKED = re.compile(r"(?:\A|[.:\n] ?)(?:What|Who|Which)(?:'s| is| are| was| were) ([^.?\n]+)\?")
_LINK = re.compile(r" (?:is|are|was|were) ")


def subject_of(prompt: str) -> tuple[str, ...]:
    """The words of X, where a plain prompt's one question is "What is X?"."""
    asked = _ASKED.search(prompt) if prompt.count("?") == 1 else None
    return _terms(asked[1]) if asked else ()


def without_echo(said: str, subject: tuple[str, ...]) -> str:
    """The Y of "X is Y" or "Y is X", where X is the subject. Otherwise all of `said`."""
    if not subject or len(said) > _LONGEST or len(sentences(said)) > 1:
        return said
    for link in _LINK.finditer(said):
        sides = said[: link.start()], said[link.end() :]
        for echo, answer in (sides, sides[::-1]):
            if _terms(echo) == subject:
                return answer
    return said


def _terms(text: str) -> tuple[str, ...]:
    found = text.casefold().removesuffix(".").split()
    return tuple(word for word in found if word not in ("the", "a", "an"))
