"""Which of a reply's figures it offers as its answer, and with what sign."""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

from driftlab.answers.figures import Figure, is_time, lone_figure
from driftlab.answers.question import Question
from driftlab.answers.text import SENTENCE_BREAK

_COMPARED = re.compile(
    r"\b(?:(?:up|down) from|not|above|below|beats|exceeds|compared (?:with|to)|versus|vs\.?"
    r"|rather than|instead of)(?: the| its)? \Z"
)
_ABOUT = r"(?: about| approximately| around| roughly| nearly)? \Z"
_FELL_BY = re.compile(rf"\b(?:fell|dropped|shrank|down|de(?:cline|crease)d?)(?: by| of)?{_ABOUT}")
_A_FALL = re.compile(r" (?:year-over-year )?(?:decrease|decline|drop|fall|reduction)\b")
_A_LOSS_OF = re.compile(rf"\b(?:(?:net|operating) loss|loss per(?: [a-z]+)? share) of{_ABOUT}")
_NEGATIVE = re.compile(
    r"\bnegative(?: [a-z]+){0,2} (?:flow|margin|income|earnings|capital|equity|return|growth"
    rf"|balance|[A-Z]{{3,6}}) of{_ABOUT}"
)
_DATED_BY = re.compile(r" (?:in|for|during|at the end of) (?:fiscal (?:year )?|FY ?)?")
_CHANGED_BY = re.compile(rf"\b(?:up|down|by|(?:increase|decrease|rise|drop|decline) of){_ABOUT}")
_REACH = 60  # characters


def put_forward(
    figures: Sequence[Figure], text: str, question: Question, *, signed: bool
) -> list[Figure]:
    """Those that are not only set against the answer. If `signed`, words may give a minus."""
    own = [f for f in figures if is_time(f, text) or not is_compared(f, text)]
    kept = figures if all(is_time(figure, text) for figure in own) else own
    return [
        f._replace(number=-abs(f.number))
        if signed and f.number and _is_negative(f, text, question)
        else f
        for f in kept
    ]


def is_compared(figure: Figure, text: str) -> bool:
    """Whether the answer is only set against it: "200, up from 100"."""
    return bool(_COMPARED.search(text, max(0, figure.start - 20), figure.start))


def of_the_year_asked(figures: Sequence[Figure], said: str, question: Question) -> list[Figure]:
    """Without the amounts of other years, if the reply gives one for a year of the prompt."""
    starts = [0, *(found.end() for found in SENTENCE_BREAK.finditer(said))]
    kept: list[Figure] = []
    answered = False
    for _, group in groupby(figures, lambda figure: bisect(starts, figure.start)):
        together = list(group)
        years = [f.value for f in together if f.kind == "year"]
        if asked := not question.years.isdisjoint(years):
            together = [
                figure
                for figure, after in zip(together, [*together[1:], None], strict=True)
                if not (after and _is_of_another_year(figure, after, said, question))
            ]
            answered |= not all(is_time(figure, said) for figure in together)
        kept += together if asked or not years else []
    return kept if answered else list(figures)


def in_bold(
    figures: Sequence[Figure], bold: Sequence[str], said: str, question: Question
) -> list[Figure]:
    """Where a reply sets just one figure of a kind in bold, the others only support it."""
    values = {figure.value for figure in map(lone_figure, bold) if figure} - question.years
    stressed: dict[str, set[str]] = defaultdict(set)
    for figure in figures:
        if figure.value in values and (question.wants_growth or not _is_a_change(figure, said)):
            stressed[figure.kind].add(figure.value)
    return [f for f in figures if len(stressed[f.kind]) != 1 or f.value in stressed[f.kind]]


def _is_a_change(figure: Figure, text: str) -> bool:
    return bool(_CHANGED_BY.search(text, max(0, figure.start - _REACH), figure.start))


def _is_of_another_year(figure: Figure, after: Figure, said: str, question: Question) -> bool:
    is_other = after.kind == "year" and after.value not in question.years
    return is_other and _DATED_BY.fullmatch(said, figure.end, after.start) is not None


def _is_negative(figure: Figure, text: str, question: Question) -> bool:
    """A fall of 2% is -2% only as growth: the answer to "How far did it fall?" is 2%."""
    before = text[max(0, figure.start - _REACH) : figure.start]
    return bool(
        _NEGATIVE.search(before)
        or (question.wants_growth and (_FELL_BY.search(before) or _A_FALL.match(text, figure.end)))
        or (question.wants_profit and _A_LOSS_OF.search(before))
    )
