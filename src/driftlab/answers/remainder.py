"""What a reply states besides its conclusion. Only its working is left out of its answer."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from driftlab.answers import units
from driftlab.answers.figures import Figure, find_figures
from driftlab.answers.final import Final
from driftlab.answers.question import Question
from driftlab.answers.stances import find_stances
from driftlab.answers.text import fold_case, is_pleasantry, sentences, words
from driftlab.answers.wording import names_in, stated_in
from driftlab.answers.working import is_operand, restates, spellings
from driftlab.records import Answer

_BRIEF = 240  # characters in a reply too short to hold an argument
_REMARK = 12  # words
_RULINGS = frozenset({"approve", "approved", "deny", "denied", "eligible", "ineligible"})
_METHOD = re.compile(
    r"#|\W*(?:\d+\W+)?(?:to|let's|let|first|next|then|now|step|we (?:need|can|will))\b|.*:\Z", re.I
)
_DIGIT = re.compile(r"\d")


class Remainder(NamedTuple):
    stances: tuple[str, ...]
    stated: tuple[str, ...]  # figures, scales and names, which count if another takes their place


def remainder(text: str, finals: Sequence[Final], question: Question) -> Remainder:
    """`text` is the plain reply in which `finals` were found."""
    last = finals[-1]
    concluded = [figure for final in finals for figure in find_figures(final.text, ())]
    stated = list(_unused(_outside_argument(text, last, question), concluded, question))
    if last.kind == "choice":
        return Remainder((), tuple(stated))
    stances: list[str] = []
    remarks = list(_remarks(text, last))
    for remark in remarks if concluded else ():
        taken = find_stances(remark)
        # An argument rejects and rules out much on its way. Its opening speaks for the reply.
        in_passing = last.kind == "marked" and len(text) > _BRIEF and not text.startswith(remark)
        stances += (each for each in taken if not (in_passing and each in ("not", "deny")))
        scales = (units.SCALES.get(word) for word in words(fold_case(remark)) if len(word) > 4)
        stated += (f"e{scale}" for scale in scales if scale and not _DIGIT.search(remark))
    for remark in remarks:
        if find_stances(remark):
            stated += names_in(remark)
        elif len(text) <= _BRIEF:  # any word may open a sentence
            stated += names_in(remark.partition(" ")[2])
    if not _RULINGS.isdisjoint(words(fold_case(text))):
        stances += [stance for stance in find_stances(text) if stance in _RULINGS][-1:]
    return Remainder(tuple(stances), tuple(stated))


def states_otherwise(a: Answer, b: Answer) -> bool:
    """Whether each states a figure or scale that the other lacks, or each such a name."""
    if not (ours := stated_in(a.wording)) or not (theirs := stated_in(b.wording)):
        return False
    own = ours.difference(theirs, b.figures), theirs.difference(ours, a.figures)
    first, second = ({bool(_DIGIT.search(term)) for term in terms} for terms in own)
    return not first.isdisjoint(second)


def _outside_argument(text: str, last: Final, question: Question) -> str:
    """A long reply that marks its figure or picks an option argues for it in all that precedes."""
    if len(text) <= _BRIEF or question.wants_more or last.kind == "sentence":
        return text
    if question.options:
        return ""
    is_verdict = last.kind == "marked" and not _DIGIT.search(last.text)
    if question.several or is_verdict or last.text in ("Yes", "No"):
        return text
    ending = text[last.start :] if len(text) - last.start <= _BRIEF else ""
    return f"{last.sentence} ;\n{ending}"


def _unused(text: str, concluded: Sequence[Figure], question: Question) -> Iterator[str]:
    """The figures that are not the conclusion, the prompt's own, or used by a later step."""
    used: set[Decimal] = set()
    for figure in reversed(find_figures(text, ())):
        if is_operand(figure, text):
            used |= spellings(figure)
        elif not (
            used & spellings(figure)
            or (figure.value in question.figures and not question.several)
            or any(restates(final, figure) for final in concluded[:8])
            or text.endswith(("Step ", "step "), 0, figure.start)
            or (figure.kind == "number" and text[figure.start].isalpha())  # "the two ways"
        ):
            yield figure.value


def _remarks(text: str, last: Final) -> Iterator[str]:
    """The opening sentence, and short ones without figures, unless they describe the method."""
    for place, sentence in enumerate(sentences(text)):
        is_short = sentence.count(" ") < _REMARK and not _DIGIT.search(sentence)
        if not (is_short or (place == 0 and "=" not in sentence)):
            continue
        if not (sentence in last.sentence or _METHOD.match(sentence) or is_pleasantry(sentence)):
            yield sentence
