"""Reads a choice that goes by its words, such as "approve", from a case or `task.choices`."""

import re
from collections.abc import Sequence
from functools import lru_cache

from driftlab.answers.outcomes import is_an_outcome
from driftlab.answers.stances import NEGATIONS, find_stances, opposed, verdicts
from driftlab.answers.text import (
    CORRECTS,
    fold_case,
    is_pleasantry,
    last_sentence,
    without_pleasantries,
    words,
)

_MARKER_WORD = r"\b(?:answer|decision|verdict|label|choice|option|classification|rating|score"
_MARKER_WORD += r"|recommendation|conclusion)[*_\"']*"
_MARKER = re.compile(
    rf"(?:{_MARKER_WORD}(?:\s*[:=]|\s+is\b:?)|\\boxed\{{(?:\\text\w*\{{)?)"
    r"[\s*_\"'`(\[]*(?:option )?\(?\Z",
    re.IGNORECASE,
)
_ANY_MARKER = re.compile(r"\b(?:answer|decision|verdict)[*_]*\s*:", re.IGNORECASE)
_SENTENCE_START = re.compile(r"(?:\A|[.!?]\s|\n)[\s*_#>\"'`(\[-]*\Z")
_CLAUSE_END = re.compile(r"[*_\"'`)\] \t]*(?:[.!,;:—–\r\n]|- |\Z)")
_SENTENCE_END = re.compile(r"[.!?]\**(?:\s|\Z)|\n")
# What follows a label that is a question, one of several, or the name of a field that is false.
_UNSETTLED = re.compile(
    r"[*_\"')\]\s]*(?:\?|or\b|/ ?\D|[:=][*_\s]*(?:no|not|none|n/a|false)\b)", re.IGNORECASE
)
_SET_ASIDE = re.compile(r"\b(?:rather than|instead of)(?: \w+){0,2} \W*\Z")
_ON_CONDITION = re.compile(r"[*_, ]*(?:only )?(?:if|unless|provided|assuming|at first)\b", re.I)
# Elsewhere such a form is another word, or no ruling: "accounting", "tests are passing".
_AFTER_ADVICE = "|".join(
    f"(?<={verb} {dress})" for verb in ("recommend", "suggest", "advise") for dress in ("", r"\*\*")
)
_CORRECTION = re.compile(rf"[.!?\n][ *_]{{0,4}}{CORRECTS.pattern}", re.IGNORECASE)
_ITS_OBJECT = re.compile(r"(?: it| (?:this|the|your) \w+)?[.!]?")
_DOUBT = re.compile(
    r"\b(?:whether|if|unless|may|might|could|mistake|wrong|incorrect|tempting|unlikely|hardly"
    r"|ruled? out|far from|too \w+ to)\b|\A\W*(?:while|(?:al)?though|despite)\b[^,]*\Z",
    re.IGNORECASE,
)
_REACH = 80  # characters looked at on each side of a label
_AFTER_LABEL = re.compile(r"""["']?(?: ?(?:\Z|[\n.,;:!⟧(–—]|- )| (?:because|since|as)\b)""")


def as_label(text: str, choices: Sequence[str]) -> str | None:
    """The label that is all of `text`."""
    whole = _labels(tuple(choices)).fullmatch(text.strip())
    return _named(whole, choices) if whole else None


def opening_label(text: str, choices: Sequence[str]) -> str | None:
    """The label that is the first clause of `text`."""
    found = _labels(tuple(choices)).match(text)
    if not found or _UNSETTLED.match(text, found.end()):
        return None
    return _named(found, choices) if _AFTER_LABEL.match(text, found.end()) else None


def ruled_label(sentence: str, choices: Sequence[str]) -> str | None:
    """The label that is all that a short sentence rules, as in "The loan is denied"."""
    if len(sentence) > 2 * _REACH or not (label := stated_label(sentence, choices)):
        return None
    *_, last = _labels(tuple(choices)).finditer(sentence)
    is_whole = _named(last, choices) == label and _ITS_OBJECT.fullmatch(sentence, last.end())
    return label if is_whole else None


def stated_label(text: str, choices: Sequence[str]) -> str | None:
    """The one label that prose states, or else gives as the outcome in an outer sentence."""
    labels = _labels(tuple(choices))
    text = _without_courtesies(text, labels)
    breaks = [end.start() for end in _SENTENCE_END.finditer(text.rstrip(" .!*_\"')"))]
    closing = sorted(set(verdicts(find_stances(text[breaks[-1] + 1 :])))) if breaks else []
    stated, given, mentioned = (set[str | None]() for _ in range(3))
    final, last_stated, is_stressed = None, None, False
    for match in labels.finditer(text):
        before = text[max(0, match.start() - _REACH) : match.start()]
        after = text[match.end() : match.end() + _REACH]
        sentence = _SENTENCE_END.split(before)[-1]
        if not _is_a_label(match[0], before, after) or _SET_ASIDE.search(sentence):
            continue
        choice: str | None = _named(match, choices)
        listed = re.match(r"\W?(?:,| and) \W?", after)
        if _UNSETTLED.match(after) or (listed and labels.match(after, listed.end())):
            choice = None
        is_marked = _MARKER.search(before) and not _DOUBT.search(sentence)
        if is_marked or (_SENTENCE_START.search(before) and _CLAUSE_END.match(after)):
            choice, last_stated = None if _ON_CONDITION.match(after) else choice, match
            stated.add(choice)
            if is_marked:
                final = choice if "final" in fold_case(sentence) else None
        elif not _negated(sentence):
            rest = _SENTENCE_END.split(after)[0]
            at_an_end = not breaks or not breaks[0] < match.start() < breaks[-1]
            choice = choice if at_an_end and _is_meant(match[0], sentence, rest, closing) else None
            is_bold = before.endswith("**") and after.startswith(("**", ".**"))
            is_led = choice is not None and is_an_outcome(sentence, match[0], rest)
            mentioned.add(choice)
            if is_led or (is_bold and not at_an_end):
                given.add(choice)
            is_stressed |= is_led and is_bold
    if last_stated and _is_taken_back(last_stated, choices):
        return None
    implied = given if is_stressed or not given else mentioned
    found = stated or (set() if _ANY_MARKER.search(text) else implied)
    return final or (found.pop() if len(found) == 1 else None)


@lru_cache(maxsize=16)
def _labels(choices: tuple[str, ...]) -> re.Pattern[str]:
    """The longest first, so that "not approved" is found before "approved"."""

    def spellings(choice: str) -> str:
        plain = r"[\s_-]+".join(map(re.escape, re.split(r"[\s_]+", choice.strip())))
        if len(choice) < 4 or not choice[-1].isalpha():
            return plain
        ended = f"{plain[:-1]}(?:y|ied|ies)" if choice[-1] in "yY" else f"{plain}(?:d|ed|s)?"
        return f"{ended}|(?:{_AFTER_ADVICE}){plain.rstrip('eE')}ing"

    longest_first = sorted(enumerate(choices), key=lambda item: -len(item[1]))
    either = "|".join(f"(?P<c{i}>{spellings(choice)})" for i, choice in longest_first)
    either = either or "(?!)"  # with no choices, nothing is a label
    return re.compile(rf"(?<![^\W_])(?<!\w['’-])(?:{either})(?![^\W_]|['’-]\w)", re.IGNORECASE)


def _named(match: re.Match[str], choices: Sequence[str]) -> str:
    return choices[int(str(match.lastgroup)[1:])]


def _is_a_label(written: str, before: str, after: str) -> bool:
    """Some labels are also ordinary words, such as "A" and "no", or parts of a figure."""
    if written.isdecimal():
        return not (
            re.search(r"(?:\d[.,]|/ ?|\bof |\bto )\Z", before) or re.match(r"[.,]\d", after)
        )
    in_a_phrase = re.match(r" +[^\W\d]", after) and not after.startswith((" because", " since"))
    if written.lower() in ("no", "a", "i"):
        return not in_a_phrase and (len(written) > 1 or _is_set_apart(before))
    return len(written) > 1 or _is_set_apart(before)


def _is_set_apart(before: str) -> bool:
    introduced = before.lower().endswith(("(", "option ", "choice "))
    return introduced or bool(_MARKER.search(before) or _SENTENCE_START.search(before))


def _without_courtesies(text: str, labels: re.Pattern[str]) -> str:
    """Unless they rule too, as "Thanks for applying, but it is denied" does."""
    first, *rest = _SENTENCE_END.split(text, maxsplit=1)
    start = len(text) - len(rest[0].lstrip()) if rest and is_pleasantry(first) else 0
    kept = without_pleasantries(text[start:])
    dropped = f"{text[:start]}\n{text[start + len(kept) :]}"
    return text if labels.search(dropped) or verdicts(find_stances(dropped)) else kept


def _is_taken_back(stated: re.Match[str], choices: Sequence[str]) -> bool:
    """Whether a correction follows, with another label or the opposite verdict."""
    if not (turn := _CORRECTION.search(stated.string, stated.end())):
        return False
    rest = stated.string[turn.end() :]
    named = {_named(each, choices) for each in stated.re.finditer(rest)}
    verdict, own = (verdicts(find_stances(text)) for text in (last_sentence(rest), stated[0]))
    return bool(named - {_named(stated, choices)}) or opposed(verdict, own, strict=False)


def _is_meant(label: str, before: str, after: str, closing: Sequence[str]) -> bool:
    """`before` and `after` are the rest of its sentence, and `closing` the last verdicts."""
    sentence = before + label + after
    own, around = (verdicts(find_stances(text)) for text in (label, sentence))
    doubted = _DOUBT.search(before) or _DOUBT.search(sentence)
    return not (doubted or any(opposed(each, own, strict=False) for each in (around, closing)))


def _negated(before: str) -> bool:
    clause = " ".join(words(fold_case(before))).rpartition(".")[2].split()
    return not NEGATIONS.isdisjoint(clause)
