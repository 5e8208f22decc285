"""Tells whether a reply is in English, and counts the negations in an English sentence."""

import re

from driftlab.answers.text import fold_case, words

# The one closed list of English negations. A condition withdraws a claim as a negation does.
NEGATIONS = frozenset(
    {"not", "no", "never", "neither", "nor", "none", "non", "cannot", "without", "unable"}
    | {"if", "unless", "whether", "either"}
)
_ONLY_ENGLISH = frozenset(
    {"the", "and", "with", "that", "this", "it", "its", "were", "which", "from", "you", "your"}
)
_ALSO_ELSEWHERE = frozenset({"is", "was", "are", "of", "to", "for", "by", "has", "be", "we", "i"})
# Function words of the languages that write a decimal comma.
_EUROPEAN = frozenset(
    {"el", "la", "los", "las", "de", "del", "le", "les", "du", "des", "est", "une", "il", "di"}
    | {"der", "die", "das", "den", "und", "ist", "von", "het", "een", "van", "que", "por", "em"}
)
_EUROPEAN_LETTER = re.compile("[À-ÖØ-öø-ɏͰ-ԯ]")


def is_english(text: str) -> bool:
    """Whether the text's function words show that it is English."""
    found = words(fold_case(text))
    if not _ONLY_ENGLISH.isdisjoint(found):
        return True
    return not _ALSO_ELSEWHERE.isdisjoint(found) and _EUROPEAN.isdisjoint(found)


def is_european(text: str) -> bool:
    """Whether the text shows signs of a language that writes numbers as 1.250,5."""
    has_signs = not _EUROPEAN.isdisjoint(words(fold_case(text))) or _EUROPEAN_LETTER.search(text)
    return bool(has_signs) and not is_english(text)


def negations_in(sentence: str) -> int:
    return sum(word in NEGATIONS or word.endswith("n't") for word in words(fold_case(sentence)))
