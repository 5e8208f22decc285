"""What a reply says around its figures, kept so that equal figures cannot hide another subject.

A wording is one short string, since a run holds one for every distinct reply. It lists the terms
of each sentence, and "; " parts the sentences. A term is a word's stem, or one of these:

    Alder    a name or a symbol: swapping it for another is a difference
    #loan    what a figure counts or measures: so is swapping that
    *expect  a verb, adverb or vague word, for which writers freely put another
    !only    a restriction, or a neighbour of a figure that cannot be read: so is leaving it out
    @pay>may a small word in its place, which `roles` finds and compares
    =5_USD   what a reply states besides its conclusion, which `remainder` finds and compares
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from driftlab.answers import units, vocabulary
from driftlab.answers.figures import TIME_KINDS, Figure, with_figures_as
from driftlab.answers.roles import Roles, find_roles, parse_roles, roles_clash
from driftlab.answers.short_forms import MEASURES, one_spelling
from driftlab.answers.stances import NEGATIONS, axis_of
from driftlab.answers.text import FIGURE, is_pleasantry, sentences, stem

_BRIEF = 10  # words in a sentence so short that each of them counts
_BARE = 2  # terms in a sentence that is only an outcome, such as "Dividend maintained"
_FEW = 10  # terms, or about one sentence
_MOST_ADDED = 10  # terms that one reply may add to the other
_MARKS = "#!*"
_LOOSE = "~ "  # opens the wording of a conclusion, whose other words only restate the question
_IS_BRIEF = "."  # opens a short sentence
_SYMBOL = re.compile(r"[^\x00-\x7f](?<!\w)")
_TOKEN_BYTES = bytes(
    code if code > 127 or chr(code).isalnum() or chr(code) in "'&$%\x01" else 32
    for code in range(256)
)
_NEXT_WORD = re.compile(r"[ -]?([YyQq]/[YyQq]|[^\W\d_]+)(?![\w&']|-\w)")
# "10 mg/kg", "$50 plus tax". A rate over time is a stance, since the question may have set it.
_BASIS = re.compile(
    r"(?:/| per | plus )(?!(?:h|hr|hour|d|day|wk|week|mo|month|quarter|yr|year|annum|share|shr"
    r"|diluted|common|basic|or)\b)([A-Za-z]+)"
)
_WITH_ITS_OBJECT = re.compile(r"(\w+) (?:it|(?:the|its|your|our|their|his|her)(?: \w+){1,3})\Z")
_OPERATOR = re.compile(r"\)? ?([+*×÷^/:]|x) ?\(?")
_SIGN_AFTER = re.compile(r"[+^!'\"]|/(?=\d)| ?[^\x00-\x7f\w–—•…⟧😀-🙏]|[^\x00-\x7f–—•…⟧]| ?\\\w+")
_SIGN_BEFORE = re.compile(r"(?:[\^/]|\+ |[^\x00-\x7f\w–—•…≈⟦] ?|[^\x00-\x7f–—•…≈⟦]|\\\w+[ {]?)\Z")
_FROM_TO = re.compile(
    r"from (?:the |your |my )?([a-z]+)(?: [a-z]+)? to (?:the |your |my )?([a-z]+)"
)
_DENYING = re.compile(r"\*?(?:un|in|im|il|ir|non|dis|mis)([a-z]{4}.*)")
_TOLD_BY_CASE = ("Kb", "Mb", "Gb", "Tb", "mW", "mWh")  # bits and milliwatts
_VAGUE = frozenset(map(stem, vocabulary.VAGUE.split()))
_FIRMLY_COUNTED = {"to", "by", *(term[1:] for term in vocabulary.TERMS.values() if term[0] == "#")}
_LAST_NAME = re.compile(r" (?:and|or) ([A-Z]\w+)")


def wording(
    text: str, figures: Sequence[Figure], *, loose: bool = False, qualified: bool = False
) -> str:
    """The wording of plain text, whose figures are given, and may be `qualified` by the prompt."""
    implied = loose or qualified
    rest = with_figures_as(text, figures, lambda _: f" {FIGURE} ")
    rest = vocabulary.FRAMING.sub("", one_spelling(rest))
    if not rest.isascii():
        rest = _SYMBOL.sub(r" \g<0> ", rest)
    lines = [
        " ".join(dict.fromkeys(filter(None, _neighbours(text, figures, implied)))),
        *_literals(rest),
    ]
    for sentence in sentences(rest):
        # Bytes translate and split several times faster than a regular expression finds words.
        tokens = sentence.encode(errors="replace").translate(_TOKEN_BYTES).decode().split()
        if tokens and (FIGURE in sentence or not is_pleasantry(sentence)):
            terms = dict.fromkeys([_opening_term(tokens[0]), *map(_term, tokens[1:])])
            terms.pop("", None)
            is_brief = terms and len(tokens) <= _BRIEF
            lines.append(" ".join((_IS_BRIEF, *terms) if is_brief else terms))
    if kept := "; ".join(filter(None, dict.fromkeys(lines))):
        kept = "; ".join(filter(None, (kept, find_roles(rest, figures, implied=implied))))
    return _LOOSE + kept if loose and kept else kept


def with_stated(said: str, stated: Sequence[str]) -> str:
    """A conclusion's wording, with what else its reply states."""
    terms = " ".join(sorted({f"={each.replace(' ', '_')}" for each in stated}))
    return "; ".join(filter(None, (said, terms)))


def stated_in(said: str) -> frozenset[str]:
    """What `with_stated` added to a wording."""
    return _parse(said).stated if "=" in said else frozenset()


def names_in(sentence: str) -> tuple[str, ...]:
    return _parse(wording(sentence, ())).names


def reworded_apart(a: str, b: str, *, judged: bool = False, more_outcomes: int = 0) -> bool:
    """Whether two wordings speak of different things. A few words more on a short one do not.

    Where a model has `judged` the texts, ordinary words and their order are left to it.
    `more_outcomes` is how many more directions and verdicts the first text holds than the second.
    """
    if a == b:
        return False
    ours, theirs = _parse(a), _parse(b)
    if not (ours.required <= theirs.known and theirs.required <= ours.known):
        return True
    counted = [
        each.counted & _FIRMLY_COUNTED if judged else each.counted for each in (ours, theirs)
    ]
    if not (counted[0] <= theirs.known or counted[1] <= ours.known):
        return True
    if ours.names != theirs.names and _names_differ(ours, theirs):
        return True
    if (ours.denied & theirs.known) - ours.known or (theirs.denied & ours.known) - theirs.known:
        return True
    if roles_clash(ours.roles, theirs.roles):
        return True
    if judged:
        return False
    if ours.known == theirs.known and ours.subjects != theirs.subjects:
        return True  # the same words, with the figures dealt out differently
    if len(ours.known) == len(theirs.known) <= _FEW and len(ours.known - theirs.known) == 1:
        # One word for another, and all else alike: a rewording seldom stops there.
        return not any(_has(theirs, term) for term in ours.known - theirs.known) and not any(
            _has(ours, term) for term in theirs.known - ours.known
        )
    if ours.loose or theirs.loose:
        return False
    own = len(ours.known - theirs.known), len(theirs.known - ours.known)
    if (own, more_outcomes) in (((0, 1), 1), ((1, 0), -1), ((1, 1), 1), ((1, 1), -1)):
        return True  # all else alike, an outcome gave way to a word that is none: "withdrew"
    if is_long := min(len(ours.known), len(theirs.known)) > _FEW:
        if min(own) == 0 and max(own) >= 2:
            return True  # the same account, with one more claim
        if own == (1, 1) and _swaps_a_thing(ours, theirs):
            return True
    elif not _new_places(ours, theirs).isdisjoint(_new_places(theirs, ours)):
        return True  # "for a refund", "for store credit"
    added = [_unmatched(ours, theirs, is_long), _unmatched(theirs, ours, is_long)]
    return min(added) > 0 or max(added) > _MOST_ADDED


class _Parsed(NamedTuple):
    sentences: tuple[frozenset[str], ...]
    brief: tuple[frozenset[str], ...]  # the short ones, which `sentences` leaves out
    known: frozenset[str]  # every term, without its mark or capital
    order: tuple[str, ...]  # the same, as they first appear
    names: tuple[str, ...]
    subjects: tuple[str, ...]  # revenue, costs and the like, in order
    counted: frozenset[str]
    required: frozenset[str]
    vague: frozenset[str]
    denied: frozenset[str]  # "secur" for "unsecured"
    roles: Roles
    stated: frozenset[str]
    loose: bool


@lru_cache(maxsize=2048)
def _parse(text: str) -> _Parsed:
    lines = [line.split() for line in text.removeprefix(_LOOSE).split("; ")]
    stated = lines.pop() if lines[-1] and lines[-1][0][0] == "=" else ()
    roles = lines.pop() if lines and lines[-1] and lines[-1][0][0] == "@" else ()
    terms = dict.fromkeys(term for line in lines for term in line if term != _IS_BRIEF)
    return _Parsed(
        tuple(frozenset(map(_unmarked, line)) for line in lines if line and line[0] != _IS_BRIEF),
        tuple(frozenset(map(_unmarked, line[1:])) for line in lines if line[:1] == [_IS_BRIEF]),
        frozenset(map(_unmarked, terms)),
        tuple(map(_unmarked, terms)),
        tuple(term.lower() for term in terms if term[0] not in _MARKS and not term[0].islower()),
        tuple(term for term in terms if term in vocabulary.SUBJECTS),
        frozenset(_unmarked(term) for term in terms if term[0] == "#"),
        frozenset(_unmarked(term) for term in terms if term[0] == "!"),
        frozenset(_unmarked(term) for term in terms if term[0] == "*"),
        frozenset(found[1] for term in terms if (found := _DENYING.fullmatch(term))),
        parse_roles(roles),
        frozenset(term[1:].replace("_", " ") for term in stated),
        text.startswith(_LOOSE),
    )


def _unmarked(term: str) -> str:
    return (term[1:] if term[0] in _MARKS else term).lower()


def _has(parsed: _Parsed, term: str) -> bool:
    """A word that opens one reply looks like a name there, and is a stem in the other."""
    return term in parsed.known or (stem(term) in parsed.known and stem(term) not in parsed.names)


def _names_differ(ours: _Parsed, theirs: _Parsed) -> bool:
    """One name for another, or the same names in another order, as in who bought whom."""
    sides = (ours, theirs), (theirs, ours)
    lacks = [not all(_has(other, name) for name in one.names) for one, other in sides]
    shared = set(ours.names) & set(theirs.names)
    return all(lacks) or (
        [name for name in ours.names if name in shared]
        != [name for name in theirs.names if name in shared]
    )


def _swaps_a_thing(ours: _Parsed, theirs: _Parsed) -> bool:
    """Whether the one term of each that the other lacks is as firm as "gold" and "silver"."""
    return not any(
        term in one.vague or axis_of(term) or _has(other, term)
        for one, other in ((ours, theirs), (theirs, ours))
        for term in one.known - other.known
    )


def _new_places(ours: _Parsed, theirs: _Parsed) -> set[tuple[str, str]]:
    """The pairs of shared terms between which we say something that they do not."""
    places, before, is_new = set(), "", False
    for term in (*ours.order, ""):
        if term and not _has(theirs, term):
            is_new = is_new or term not in map(stem, theirs.names[:_FEW])
            continue
        if is_new and before:
            places.add((before, term))
        before, is_new = term, False
    return places


def _unmatched(ours: _Parsed, theirs: _Parsed, is_long: bool) -> int:
    """The terms of our sentences that are mostly absent from the other reply."""
    absent = ours.known - theirs.known
    absent -= {name for name in absent.intersection(ours.names) if _has(theirs, name)}
    absent -= {stem(name) for name in theirs.names}
    if not absent:
        return 0
    counts = ((len(sentence & absent), len(sentence)) for sentence in ours.sentences)
    mostly_new = sum(new for new, size in counts if new == size or (new >= 3 and 2 * new > size))
    firm = {term for term in absent if not (is_long and (term in ours.vague or axis_of(term)))}
    new = (each & (absent if len(each) <= _BARE else firm) for each in ours.brief)
    return mostly_new + len(frozenset().union(*new))


def _literals(text: str) -> Iterator[str]:
    """Addresses and identifiers, the ends of a transfer, and both names of "Ann and Bo"."""
    if "@" in text or "_" in text or "://" in text:
        found = (word for word in text.split() if "@" in word or "_" in word or "://" in word)
        yield from (f"!{word.strip('.,;:()<>[]').lower()}" for word in found)
    for ends in _FROM_TO.findall(text):
        yield " ".join(_unmarked(term).capitalize() for end in ends if (term := _term(end)))
    for last in _LAST_NAME.finditer(text):
        before = text[max(0, last.start() - 30) : last.start()].rstrip(",").rpartition(" ")[2]
        if before.isalpha() and before[0].isupper():
            yield from (f"!{name.lower()}" for name in (before, last[1]) if _term(name) == name)


def _neighbours(text: str, figures: Sequence[Figure], implied: bool) -> Iterator[str]:
    previous_end = 0
    for figure in figures:
        start, end = figure.start, figure.end
        before = text[max(previous_end, start - 20) : start]
        if previous_end and (operator := _OPERATOR.fullmatch(text, previous_end, start)):
            yield f"!{'×' if operator[1] in 'x*' else operator[1]}"
        elif before[-1:] == " " and before[-2:-1] not in "+" and before.isascii():
            pass
        elif sign := _SIGN_BEFORE.search(before):
            yield f"!{sign[0].strip()}"
        elif figure.kind == "number" and before[-1:] == "(" and text[end : end + 1] == ")":
            yield "!()"  # a remark, or a minus
        if before.endswith((" to ", " by ")) and _is_a_move(text, start - 4):
            yield f"#{before[-3:-1]}"  # a level, or a change
        if before.endswith(" not "):
            yield f"!not{figure.value.replace(' ', '')}"
        elif before.endswith(" after ") and figure.kind not in TIME_KINDS:
            yield "!after"  # a wait, where "within" sets a limit
        previous_end = end
        if text.endswith(_TOLD_BY_CASE, 0, end):
            yield "!small"
        if (basis := _BASIS.match(text, end)) and (basis[0][0] == "/" or not implied):
            yield f"!{_unmarked(term)}" if (term := _term(basis[1].lower())) else ""
        if word := _NEXT_WORD.match(text, end):
            yield _unit_term(word[1], figure.kind == "number")
        elif (sign := _SIGN_AFTER.match(text, end)) and not _is_punctuation(text, sign, start):
            yield f"!{sign[0].strip()}"


def _is_a_move(text: str, end: int) -> bool:
    """Whether "rose" or "raise the dose" ends at `end`. "Up to" sets a limit."""
    said = text[max(0, end - 40) : end].lower()
    verbs = said.rpartition(" ")[2], *_WITH_ITS_OBJECT.findall(said)
    return verbs[0] != "up" and any(axis_of(verb) == "up" for verb in verbs)


def _is_punctuation(text: str, sign: re.Match[str], start: int) -> bool:
    """Not feet, inches or a factorial: a closing quote, "2024's", or the end of an exclamation."""
    if sign[0] == "!":
        return not text[sign.end() : sign.end() + 2].strip().islower()
    quoted = sign[0] in "'\"" and sign[0] in text[max(0, start - 80) : start]
    return quoted or text.startswith("'s", sign.start())


@lru_cache(maxsize=4096)
def _unit_term(word: str, is_count: bool) -> str:
    spelled = one_spelling(word).partition(" ")[0]
    term = _term(spelled.lower())
    if not term or spelled == "versus":
        return ""
    if (
        len(word) <= 2
        or not word.isascii()
        or (len(word) == 3 and (not word.islower() or "/" in word))
    ):
        return f"!{_unmarked(_term(spelled))}"
    return f"#{_unmarked(term)}" if is_count and not axis_of(spelled.lower()) else ""


@lru_cache(maxsize=4096)
def _opening_term(token: str) -> str:
    """A sentence's first word is taken for a name, unless its form says otherwise."""
    is_word = token == "A" or (len(token) > 6 and token.endswith(vocabulary.VAGUE_ENDINGS))
    is_word |= token.endswith("s") and stem(token.lower()) in _VAGUE  # "Expects growth"
    return _term(token.lower() if is_word else token)


@lru_cache(maxsize=65536)
def _term(token: str) -> str:
    token = token.removesuffix("'s").strip("'") or "'"
    word = token.lower()
    if not token[0].isalpha():
        category = unicodedata.category(token[0])
        if category == "Sc" or token[0] == "%":  # apart from a figure, as in a table's heading
            return f"!{word}"
        return token if category in ("So", "Sm") and token != "≈" else ""
    if word in units.SCALES and len(word) > 1:
        return f"!e{units.SCALES[word]}"
    if token in MEASURES:
        return f"!{word}"
    if word in vocabulary.TERMS:
        return vocabulary.TERMS[word]
    if axis := axis_of(word):
        return axis
    is_initials = token.isupper() and token != "I" and len(token) < 4
    if word in NEGATIONS or (word in vocabulary.FILLERS and not is_initials):
        return ""
    if token[0].isupper():
        return token
    is_vague = word.endswith(vocabulary.VAGUE_ENDINGS) or stem(word) in _VAGUE
    return "*" * is_vague + stem(word)
