"""Whether two replies mean the same: each sentence of either must follow from the other."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from rapidfuzz import fuzz

from driftlab.answers.figures import Figure, find_figures, with_figures_as
from driftlab.answers.genre import is_code
from driftlab.answers.json_text import leaves, parse_json
from driftlab.answers.short_forms import one_spelling
from driftlab.answers.stances import find_stances, opposed
from driftlab.answers.text import is_pleasantry, sentences, unwrap
from driftlab.answers.typography import plain
from driftlab.answers.wording import reworded_apart, wording
from driftlab.phrases import scalar_text
from driftlab.records import Variant
from driftlab.sameness.answers import same_answer, same_facts

# The probability that a claim, the second text, follows from the first.
Entails = Callable[[str, str], float]

_THRESHOLD = 0.95
_LONGEST = 500  # characters in a claim, so that a claim and three more fit a model's window
_REACH = 20  # sentences on each side of a claim's own place, in which its match is sought


def same_meaning(a: Variant, b: Variant, entails: Entails) -> bool:
    """Symmetric. The model is asked only what rules cannot settle, and until a claim fails."""
    first, second = a.answer, b.answer
    if first.value is None or second.value is None or not same_facts(first, second):
        return False
    if first.result is not None or not (_is_judged(a.text) and _is_judged(b.text)):
        return same_answer(first, second)
    one_each = len(first.stances) == len(second.stances) == 1  # such as two choices
    if one_each and opposed(first.stances, second.stances, strict=False):
        return False
    spellings: dict[str, str] = {}
    ours, theirs = (_claims(text, spellings) for text in sorted((a.text, b.text)))
    if not ours or not theirs:
        return same_answer(first, second)
    if _shared(ours, theirs) != _shared(theirs, ours):
        return False  # steps or ranks in another order
    if reworded_apart(_named(ours), _named(theirs), judged=True):
        return False  # models take two names that look alike for one
    scores = chain(_support(ours, theirs, entails), _support(theirs, ours, entails))
    return all(score >= _THRESHOLD for score in scores)


def _is_judged(text: str) -> bool:
    return not is_code(text) or parse_json(unwrap(text)) is not None


def _claims(text: str, spellings: dict[str, str]) -> list[str]:
    body = unwrap(text)
    if (parsed := parse_json(body)) and isinstance(parsed.value, dict | list):
        body = "\n".join(f"{' '.join(p)}: {scalar_text(leaf)}" for p, leaf in leaves(parsed.value))
    if body.islower():  # notes, in which no capital shows where a sentence starts
        body = body.replace(". ", ".\n")
    body = one_spelling(_respelled(plain(body), spellings))
    return [
        claim
        for sentence in sentences(body)
        if not is_pleasantry(sentence)
        for claim in textwrap.wrap(sentence.removesuffix(".") + ".", _LONGEST)
    ]


def _respelled(text: str, spellings: dict[str, str]) -> str:
    """Each figure as it was first written. Models doubt that "$18.4K" is "$18,400"."""

    def spell(figure: Figure) -> str:
        written = text[figure.start : figure.end]
        is_dotted = figure.kind == "number" and "." in written  # version 3.10 is not 3.1
        return written if is_dotted else spellings.setdefault(figure.value, written)

    return with_figures_as(text, find_figures(text), spell)


def _named(claims: Sequence[str]) -> str:
    text = "\n".join(claims)
    return wording(text, find_figures(text), loose=True)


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
        if score < _THRESHOLD and len(claims) != len(other) and len(other) > 1:
            # A sentence was split, or two were joined.
            score = entails(" ".join(other[max(0, match - 1) : match + 2]), claim)
        yield score
