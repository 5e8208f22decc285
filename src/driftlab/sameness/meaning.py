"""Whether two replies mean the same: each sentence of either must follow from the other."""

import textwrap
from collections.abc import Callable, Iterator, Sequence

from rapidfuzz import fuzz

from driftlab.answers.genre import is_code
from driftlab.answers.json_text import leaves, parse_json, scalar_text
from driftlab.answers.stances import find_stances, opposed
from driftlab.answers.text import is_pleasantry, sentences, unwrap
from driftlab.answers.typography import plain
from driftlab.records import Variant
from driftlab.sameness.answers import same_answer, same_facts

# The probability that a claim, the second text, follows from the first.
Entails = Callable[[str, str], float]

THRESHOLD = 0.9
_LONGEST = 500  # characters in a claim, so that a claim and three more fit a model's window
_REACH = 20  # sentences on each side of a claim's own place, in which its match is sought


def meaning_score(a: Variant, b: Variant, entails: Entails) -> float:
    """The support for the weakest claim found. The two mean the same from `THRESHOLD` up."""
    first, second = a.answer, b.answer
    if first.value is None or second.value is None or not same_facts(first, second):
        return 0.0
    if first.result is not None or not (_is_judged(a.text) and _is_judged(b.text)):
        return float(same_answer(first, second))
    one_each = len(first.stances) == len(second.stances) == 1  # such as two choices
    if one_each and opposed(first.stances, second.stances, strict=False):
        return 0.0
    ours, theirs = (_claims(text) for text in sorted((a.text, b.text)))
    if not ours or not theirs:
        return float(same_answer(first, second))
    if _shared(ours, theirs) != _shared(theirs, ours):
        return 0.0  # steps or ranks in another order
    weakest = 1.0
    for score in (s for x, y in ((ours, theirs), (theirs, ours)) for s in _support(x, y, entails)):
        if (weakest := min(weakest, score)) < THRESHOLD:
            break
    return weakest


def _is_judged(text: str) -> bool:
    return not is_code(text) or parse_json(unwrap(text)) is not None


def _claims(text: str) -> list[str]:
    body = unwrap(text)
    if (parsed := parse_json(body)) and isinstance(parsed.value, dict | list):
        body = "\n".join(f"{' '.join(p)}: {scalar_text(leaf)}" for p, leaf in leaves(parsed.value))
    return [
        claim
        for sentence in sentences(plain(body))
        if not is_pleasantry(sentence)
        for claim in textwrap.wrap(sentence.removesuffix(".") + ".", _LONGEST)
    ]


def _shared(ours: Sequence[str], theirs: Sequence[str]) -> list[str]:
    known = set(theirs)
    return [claim for claim in dict.fromkeys(ours) if claim in known]


def _support(claims: Sequence[str], other: Sequence[str], entails: Entails) -> Iterator[float]:
    """Models overlook one changed word in a long text, so each claim meets only its match."""
    known = set(other)
    for index, claim in enumerate(claims):
        if claim in known:
            continue
        place = index * len(other) // len(claims)
        nearby = range(max(0, place - _REACH), min(len(other), place + _REACH + 1))
        match = max(nearby, key=lambda at: fuzz.ratio(claim, other[at]))
        reverses = opposed(find_stances(claim), find_stances(other[match]), strict=False)
        score = 0.0 if reverses else entails(other[match], claim)
        if score < THRESHOLD and len(claims) != len(other) and len(other) > 1:
            # A sentence was split, or two were joined.
            score = entails(" ".join(other[max(0, match - 1) : match + 2]), claim)
        yield score
