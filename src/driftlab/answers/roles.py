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
from driftlab.answers.stances import NEGATIONS
from driftlab.answers.text import FIGURE, stem
from driftlab.answers.vocabulary import IRREGULAR_PASTS

Roles = Mapping[str, frozenset[str]]
_Found = Iterator[tuple[str, str]]  # each place, with a word that fills it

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
        "done will must": "is are",
        "will begun": "being",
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
_LIMITS = dict.fromkeys(("from", "since", "after"), "from") | dict.fromkeys(
    ("until", "by", "before"), "until"
)
_ORIGINS = frozenset({"from", "versus", "against", "compared"})
_BEFORE_AN_ORIGIN = frozenset({"with", "to", "about", "around"})
_NEEDED = "needed"  # the other reply must fill this place too
_BOUND = re.compile(
    r"\b(?:up to|at (?:least|most)|(?:more|less|fewer) than|as (?:much|many) as|over|under)\Z"
)
_SPANS = ("hours", "days", "weeks", "months", "years")  # "paid over 5 years" sets no bound
_LIMITING = "limit limits limited cap capped maximum max minimum min within above below upwards"
_COMPARING = "exceed exceeds exceeded exceeding excess more less fewer least most over under"
_NAMES_A_BOUND = frozenset(f"{_LIMITING} {_COMPARING}".split())
_BETWEEN_NAMES = re.compile(r"\b[A-Z]\w{1,30} ([a-z]+ed) [A-Z]")  # "Acme acquired Bolt"
_ANYONE = frozenset({"get", "see", "find", "know", "use", "add", "subtract", "multiply", "divide"})
_SHARES = {"all": "all", "every": "all", "both": "all", "some": "some", "most": "most"}
_TOKEN = re.compile(rf"'(?:ll|ve)\b|[a-z]+|[{FIGURE}\n;]|[.!?](?= |\Z)")
_BREAKS = frozenset("\n;.!?")
_WATCHED = frozenset({*_OPENERS, *_PERSONS, *_REPORTS, *_PIVOTS, *_SHARES, *_LIMITS, *_ORIGINS})
_REACH = 12  # words


def find_roles(text: str, figures: Sequence[Figure], *, implied: bool) -> str:
    """`text` holds `FIGURE` in the place of each of `figures`. A bound may be `implied`."""
    tokens = ["\n", *_TOKEN.findall(text.lower()), "\n"]
    at = dict(zip(compress(count(), map(FIGURE.__eq__, tokens)), figures, strict=False))
    found = [(stem(verb), "done") for verb in _BETWEEN_NAMES.findall(text)]
    found += _of_bounds(tokens, at, implied)
    for index in compress(count(), map(_is_watched, tokens)):
        word = tokens[index]
        if word in _LIMITS and index + 1 in at and at[index + 1].kind in TIME_KINDS:
            found.append((_place(at[index + 1]), _LIMITS[word]))
        if word in _ORIGINS and (origin := at.get(_next_word(tokens, index, _BEFORE_AN_ORIGIN))):
            found.append((f"from:{_place(origin)}", "said"))
        if word in _PIVOTS or word in _SHARES:
            found += _of_pivot(tokens, index)
            continue
        found += (*_of_verb(tokens, index, at), *_of_subject(tokens, index))
        if _is_past(word):
            found += _of_past(tokens, index)
        if word in _REPORTS or _FORESEES.match(word):
            found += _of_amount(tokens, index, at)
    return " ".join(dict.fromkeys(f"@{place}>{word}" for place, word in found))


def needing_origins(wording: str, origins: Sequence[Figure]) -> str:
    """A wording, which now clashes with any that does not start from these figures too."""
    return " ".join((wording, *(f"@from:{_place(each)}>{_NEEDED}" for each in origins)))


def parse_roles(terms: Iterable[str]) -> Roles:
    filled = defaultdict(set)
    for term in terms:
        place, _, word = term.rpartition(">")
        filled[place].add(word)
    return {place: frozenset(words) for place, words in filled.items()}


def roles_clash(a: Roles, b: Roles) -> bool:
    if any(_NEEDED in (a.get(place) or b[place]) for place in a.keys() ^ b.keys()):
        return True
    return any(a[place].isdisjoint(b[place]) for place in a.keys() & b.keys())


def _of_bounds(tokens: Sequence[str], at: Mapping[int, Figure], implied: bool) -> _Found:
    """A bound needs one in the other reply too: "up to $500" may be "a limit of $500"."""
    for index, figure in at.items():
        lead = _BOUND.search(" ".join(tokens[max(0, index - 3) : index]))
        if lead and figure.kind not in TIME_KINDS:
            yield "bound", "said"
            if not implied and not (lead[0] == "over" and figure.kind.endswith(_SPANS)):
                yield "bound", _NEEDED
    if not _NAMES_A_BOUND.isdisjoint(tokens):
        yield "bound", "said"


def _of_verb(tokens: Sequence[str], start: int, at: Mapping[int, Figure]) -> _Found:
    """Whether what is opened at `start` is done, intended, possible or required."""
    before, opener = tokens[start - 1 : start + 1]
    if tokens[start + 1] == "to" and f"{opener} to" in _MOODS:
        opener, start = f"{opener} to", start + 1
    if opener not in _MOODS or (before in _MOODS and opener in ("have", "had")):
        return  # "will have paid" is told by its "will"
    index = _next_word(tokens, start, _ASIDES)
    verb, is_state = tokens[index], opener in _BE or tokens[index - 1] in _BE
    moods = ["done"] if opener == "able to" and before in ("was", "were") else _MOODS[opener]
    if index in at and is_state:
        yield from ((f"be:{_place(at[index])}", mood) for mood in moods)
    elif _is_verb(verb) and verb != "take":  # "will take 5 days", "can take 5 days"
        is_owned = opener in ("has", "have", "had", "'ve") and not (is_state or _is_past(verb))
        yield from ((stem(verb), mood) for mood in moods if not is_owned)


def _of_subject(tokens: Sequence[str], start: int) -> _Found:
    """Whether we do it, or you. "You will be paid" says neither."""
    if tokens[start] in _PERSONS:
        verb = tokens[_next_word(tokens, start, _BEFORE_AN_ACT)]
        if _is_verb(verb) and verb not in _ANYONE:
            yield f"who:{stem(verb)}", _PERSONS[tokens[start]]


def _of_past(tokens: Sequence[str], start: int) -> _Found:
    """A past form is a deed if it has a subject or an object, as "fees charged monthly" has not."""
    before, after = tokens[start - 1], tokens[start + 1]
    is_opened = before in _BE or before in _OPENERS or before == "to"
    if before in _SUBJECTS or (after in _OBJECTS and not is_opened):
        yield stem(tokens[start]), "done"


def _of_amount(tokens: Sequence[str], start: int, at: Mapping[int, Figure]) -> _Found:
    """Whether the next amount is foreseen or reported. "Beat forecasts with $5M" says neither."""
    is_report = tokens[start] in _REPORTS
    for index, word in enumerate(tokens[start + 1 : start + _REACH], start + 1):
        if word in _BREAKS or word == "with" or (is_report and _FORESEES.match(word)):
            return
        if index in at and at[index].kind not in TIME_KINDS:
            yield _place(at[index]), "reported" if is_report else "foreseen"
            return


def _of_pivot(tokens: Sequence[str], start: int) -> _Found:
    before, word, after = tokens[start - 1 : start + 2]
    after = tokens[start + 2] if after != FIGURE and after in _OBJECTS else after
    if after in _BREAKS:
        return
    if word in _SHARES:
        yield f"share:{stem(after)}", _SHARES[word]
        return
    # "No tax or fee" is "no tax and fee", and "to 5 from 4" is "from 4 to 5".
    is_negated = _PIVOTS[word] == "and" and NEGATIONS.intersection(
        tokens[max(0, start - 6) : start]
    )
    if before not in _BREAKS and after != FIGURE and not is_negated:
        yield f"{stem(before)}:{_PIVOTS[word]}:{stem(after)}", word.removeprefix("in")


def _next_word(tokens: Sequence[str], start: int, skipped: frozenset[str]) -> int:
    ahead = enumerate(tokens[start + 1 : start + _REACH], start + 1)
    return next((at for at, word in ahead if word not in skipped and word[-2:] != "ly"), 0)


def _place(figure: Figure) -> str:
    return figure.value.replace(" ", "")


def _is_verb(word: str) -> bool:
    return word.isalpha() and word not in _OBJECTS and word not in _BE


def _is_past(word: str) -> bool:
    return word.endswith("ed") or word in IRREGULAR_PASTS


@lru_cache(maxsize=65536)
def _is_watched(word: str) -> bool:
    return word in _WATCHED or _is_past(word) or bool(_FORESEES.match(word))
