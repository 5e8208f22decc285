"""The small words that turn a statement round: done or planned, who does it, to or from.

Most rewordings add and drop such words freely, so each is tied to the words beside it. A role is
written `@place>word`. Two replies clash where both fill a place, and with no word in common.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import compress, count

from driftlab.answers.figures import TIME_KINDS, Figure
from driftlab.answers.text import FIGURE, stem
from driftlab.answers.vocabulary import IRREGULAR_PASTS

Roles = Mapping[str, frozenset[str]]

# Each opener of a verb, and the moods that it may mean.
_MOODS = {
    opener.replace("_", " "): moods.split()
    for moods, written in {
        "will": "will 'll shall going_to plan_to plans_to intend_to intends_to scheduled_to",
        "may": "may might could can able_to allowed_to",
        "must": "must have_to has_to need_to needs_to required_to",
        "will must": "should",
        "will may": "would expect_to expects_to expected_to aim_to aims_to hope_to hopes_to",
        "done": "has have had 've was were",
    }.items()
    for opener in written.split()
}
_PERSONS = {"i": "us", "we": "us", "you": "you"}
_OBJECTS = frozenset({"a", "an", "the", "its", "their", "our", "your", "his", "her", FIGURE})
_SUBJECTS = frozenset({*_PERSONS, "it", "they", "he", "she"})
_BE = frozenset({"be", "been", "being", "am", "is", "are", "was", "were"})
_ADVERBS = frozenset({"also", "now", "then", "just", "already", "not", "still"})
_ASIDES = _ADVERBS | {"be", "been", "have"}
_OPENERS = frozenset(opener.partition(" ")[0] for opener in _MOODS)
_BEFORE_AN_ACT = (_ADVERBS | _OPENERS | {"to"}) - _BE
_FORESEES = re.compile(
    r"expect|anticipat|forecast|project(?:s|ed|ing|ion)|guid|outlook|estimat|predict|target|sees\Z"
)
_REPORTS = frozenset({"report", "reports", "reported", "posts", "posted", "recorded", "actual"})
# Words that are opposites between the same neighbours.
_PIVOTS = {"to": "to", "into": "to", "from": "to", "and": "and", "or": "and"}
_SHARES = {"all": "all", "every": "all", "both": "all", "some": "some", "most": "most"}
_TOKEN = re.compile(rf"'(?:ll|ve)\b|[a-z]+|[{FIGURE}\n;]|[.!?](?= |\Z)")
_BREAKS = frozenset("\n;.!?")
_WATCHED = frozenset({*_OPENERS, *_PERSONS, *_REPORTS, *_PIVOTS, *_SHARES})
_REACH = 12  # words


def find_roles(text: str, figures: Sequence[Figure]) -> str:
    """`text` holds `FIGURE` in the place of each of `figures`."""
    tokens = ["\n", *_TOKEN.findall(text.lower()), "\n"]
    places = compress(count(), map(FIGURE.__eq__, tokens))
    amounts = {at: f for at, f in zip(places, figures, strict=False) if f.kind not in TIME_KINDS}
    found: list[tuple[str, str]] = []
    for index in compress(count(), map(_is_watched, tokens)):
        word = tokens[index]
        if word in _PIVOTS or word in _SHARES:
            found += _of_pivot(tokens, index)
            continue
        found += (*_of_verb(tokens, index), *_of_subject(tokens, index))
        if _is_past(word):
            found += _of_past(tokens, index)
        if word in _REPORTS or _FORESEES.match(word):
            found += _of_amount(tokens, index, amounts)
    return " ".join(dict.fromkeys(f"@{place}>{word}" for place, word in found))


def parse_roles(terms: Iterable[str]) -> Roles:
    filled = defaultdict(set)
    for term in terms:
        place, _, word = term.rpartition(">")
        filled[place].add(word)
    return {place: frozenset(words) for place, words in filled.items()}


def roles_clash(a: Roles, b: Roles) -> bool:
    return any(a[place].isdisjoint(b[place]) for place in a.keys() & b.keys())


def _of_verb(tokens: Sequence[str], start: int) -> Iterator[tuple[str, str]]:
    """Whether the verb that is opened at `start` is done, intended, possible or required."""
    opener = tokens[start]
    if tokens[start + 1] == "to" and f"{opener} to" in _MOODS:
        opener, start = f"{opener} to", start + 1
    if opener in _MOODS and (verb := _verb_after(tokens, start, _ASIDES)):
        moods = _MOODS[opener]
        is_settled = tokens[start - 1] not in _MOODS and _is_past(verb)  # not "will have paid"
        yield from ((stem(verb), mood) for mood in moods if is_settled or mood != "done")


def _of_subject(tokens: Sequence[str], start: int) -> Iterator[tuple[str, str]]:
    """Whether we do it, or you. "You will be paid" says neither."""
    if tokens[start] in _PERSONS and (verb := _verb_after(tokens, start, _BEFORE_AN_ACT)):
        yield f"who:{stem(verb)}", _PERSONS[tokens[start]]


def _of_past(tokens: Sequence[str], start: int) -> Iterator[tuple[str, str]]:
    """A past form is a deed if it has a subject or an object, as "fees charged monthly" has not."""
    before, after = tokens[start - 1], tokens[start + 1]
    if before in _SUBJECTS or (after in _OBJECTS and before not in _BE):
        yield stem(tokens[start]), "done"


def _of_amount(
    tokens: Sequence[str], start: int, amounts: Mapping[int, Figure]
) -> Iterator[tuple[str, str]]:
    """Whether the next amount of the sentence is foreseen or reported."""
    is_report = tokens[start] in _REPORTS
    for index in range(start + 1, min(len(tokens), start + _REACH)):
        if tokens[index] in _BREAKS or (is_report and _FORESEES.match(tokens[index])):
            return
        if index in amounts:
            yield amounts[index].value.replace(" ", ""), "reported" if is_report else "foreseen"
            return


def _of_pivot(tokens: Sequence[str], start: int) -> Iterator[tuple[str, str]]:
    before, word, after = tokens[start - 1 : start + 2]
    after = tokens[start + 2] if after in _OBJECTS - {FIGURE} else after
    if after in _BREAKS:
        return
    if word in _SHARES:
        yield f"share:{stem(after)}", _SHARES[word]
    elif before not in _BREAKS and after != FIGURE:  # "to 5 from 4" is "from 4 to 5"
        yield f"{stem(before)}:{_PIVOTS[word]}:{stem(after)}", word.removeprefix("in")


def _verb_after(tokens: Sequence[str], start: int, skipped: frozenset[str]) -> str | None:
    for word in tokens[start + 1 : start + _REACH]:
        if word not in skipped and not word.endswith("ly"):
            return word if word.isalpha() and word not in _OBJECTS and word not in _BE else None
    return None


def _is_past(word: str) -> bool:
    return word.endswith("ed") or word in IRREGULAR_PASTS


@lru_cache(maxsize=65536)
def _is_watched(word: str) -> bool:
    return word in _WATCHED or _is_past(word) or bool(_FORESEES.match(word))
