"""Gives a reply's conclusion a form that is equal for equal conclusions."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from driftlab.answers.figures import Figure, figure_values, find_figures, lone_figure
from driftlab.answers.final import Final
from driftlab.answers.genre import is_english_prose
from driftlab.answers.question import Question
from driftlab.answers.remainder import remainder
from driftlab.answers.stances import find_stances, grade
from driftlab.answers.wording import with_stated, wording

_SOLVED = re.compile(r"(?:[a-z] ?|[\d\W][\d\Wx]*)[=≈] ?([^=≈]+)")
_FORMULA = re.compile(
    r"[=^√π\\{\[<>≤≥]|[+*×÷]|\b[a-z] ?-|\d[a-z]\b(?<![kmbtx])|\(-?\d+, |\A[^A-Za-z]*\Z"
)
_WORKING = re.compile(r"(?:[^A-Za-z=]|\b[a-z]\b)*=")
_AROUND_OPERATORS = re.compile(r" ?([-+*/×=^,]) ?(?![A-Za-z]{2})")


class Reading(NamedTuple):
    value: str
    stances: tuple[str, ...]
    wording: str = ""


def read_conclusion(finals: Sequence[Final], said: str, question: Question) -> Reading:
    """`said` is the whole reply: a conclusion does not undo what else it states."""
    reading, rest = _joined(finals, question), remainder(said, finals, question)
    added = dict.fromkeys(stance for stance in rest.stances if stance not in reading.stances)
    stances = (*added, *reading.stances)
    return Reading(reading.value, stances, with_stated(reading.wording, rest.stated))


def _joined(finals: Sequence[Final], question: Question) -> Reading:
    readings = [_read_final(final, question) for final in finals]
    if len({reading.value for reading in readings}) == 1:
        return readings[-1]
    values, stances, wordings = zip(*readings, strict=True)
    return Reading("; ".join(values), sum(stances, ()), "; ".join(filter(None, wordings)))


def _read_final(final: Final, question: Question) -> Reading:
    said, sentence = final.text, final.sentence
    if final.kind == "choice":
        quoted = wording(sentence, find_figures(sentence, ()))
        return Reading(said, find_stances(said) or (grade(said),), quoted)
    if equation := _SOLVED.fullmatch(said):
        said = equation[1]
    if figure := lone_figure(said):
        if "=" in sentence:  # the working is no part of it
            sentence = _WORKING.sub(" ", sentence)
        return Reading(_exact_value(figure), find_stances(sentence), _around(sentence))
    figures = find_figures(said, ())
    if not figures or _FORMULA.search(said) or not is_english_prose(said):
        return Reading(_AROUND_OPERATORS.sub(r"\1", " ".join(said.split())), find_stances(said))
    # Figures that only repeat the question are no part of the answer, unless they clash.
    own = [figure for figure in figures if figure.value not in question.figures] or figures
    repeated = " ".join(f"#{f.value.replace(' ', '')}" for f in figures if f not in own)
    around = wording(said, figures, loose=final.kind == "sentence", qualified=question.qualifies)
    return Reading(
        "; ".join(figure_values(own)),
        find_stances(sentence),
        "; ".join(filter(None, (around, repeated))),
    )


def _around(sentence: str) -> str:
    return wording(sentence, find_figures(sentence, ()), loose=True) if sentence else ""


def _exact_value(figure: Figure) -> str:
    """As a final answer, 1/2 is 0.5."""
    if "/" in figure.value and figure.number is not None and len(str(figure.number)) < 10:
        return f"{figure.number:f}"
    return figure.value
