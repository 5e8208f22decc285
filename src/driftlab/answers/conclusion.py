"""Finds the amount that a reply concludes with, from where its figures stand."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise

from driftlab.answers import units
from driftlab.answers.figures import Figure, find_figures, is_time, lone_figure
from driftlab.answers.language import is_european, negations_in
from driftlab.answers.question import Question
from driftlab.answers.rounding import rounds_to, same_amount
from driftlab.answers.text import SENTENCE_BREAK

_REACH = 600  # characters on each side of the last amount, in which its sentence is sought
_MOST_AMOUNTS = 8
_EQUALS = re.compile(r"[=≈] ?(?:(?:about|approximately) )?\Z")
_OPERATOR = re.compile(r"\)* ?[-−+×÷*/^x] ?\(*")
_PART_OF_A_FORMULA = frozenset("√π^<>≤≥≠±")


def concluded_amounts(
    text: str, figures: Sequence[Figure], bold: Sequence[str], question: Question
) -> tuple[str, ...]:
    """Return the amounts, as written, in the last sentence of the reply that has any.

    Several are left only where nothing in the layout tells which of them is the answer.
    """
    amounts = _candidates(text, figures, question)
    if not amounts:
        return ()
    if lone_figure(opening := text[:80].partition("\n")[0].strip()) and amounts[0].start == 0:
        return (
            opening.removesuffix("."),
        )  # the answer has the first line, and the rest explains it
    amounts = _stressed(amounts, bold, text) or amounts
    result = next((f for f in reversed(amounts) if _follows_equals(f, text)), None)
    if result and (again := _restatements(amounts, result, text)):
        # Once the result is stated again, an amount of another form is only a remark on it.
        amounts = [f for f in amounts if f.start <= again[-1].start or _form(f) == _form(again[-1])]
    start = _sentence_start(text, amounts[-1].start)
    closing = [f for f in amounts if f.start >= start][-_MOST_AMOUNTS:]
    closing = _preferring(
        closing,
        lambda f: text.rfind("(", start, f.start) <= text.rfind(")", start, f.start),
        lambda f: result is None or f.start >= result.start,
    )
    if _is_formula(closing, text) or negations_in(_clause_before(closing[0], text, start)):
        return ()
    if result and _restates(closing[-1], result):
        is_a_loss = (result.number or 0) < 0 < (closing[-1].number or 0)  # as in "fell by 24%"
        closing = [result] if is_a_loss else closing[-1:]
    if all(same_amount(closing[0], other, question) for other in closing[1:]):
        closing = [min(closing, key=_precision)]
    # In another language, the next word may be a scale that is not read, such as "Milliarden".
    word = re.match(r" [^\W\d]+", text[closing[-1].end :]) if is_european(text) else None
    return tuple(text[f.start : f.end] for f in closing) + ((word[0].strip(),) if word else ())


def opening_amount(text: str, figures: Sequence[Figure], question: Question) -> str | None:
    """The first amount, as written. A reply may give its answer first, and then remark on it."""
    first = _candidates(text, figures, question)[:1]
    return text[first[0].start : first[0].end] if first and first[0].start < _REACH else None


def _candidates(text: str, figures: Sequence[Figure], question: Question) -> list[Figure]:
    return _preferring(
        [f for f in figures if _is_amount(f, text, question)],
        lambda f: not text[f.start].isalpha() or not text[f.start : f.end].isalpha(),  # in digits
        lambda f: f.value not in question.figures or _follows_equals(f, text),
        lambda f: _has_the_form_asked_for(f, text, question),
    )


def _is_amount(figure: Figure, text: str, question: Question) -> bool:
    if is_time(figure, text):
        return question.years_are_amounts and figure.kind == "year"
    return figure.number is not None


def _has_the_form_asked_for(figure: Figure, text: str, question: Question) -> bool:
    """A percentage does not answer a question about money, nor millions one about a ratio."""
    if figure.kind == "number" and not figure.scale and _follows_equals(figure, text):
        return True  # a calculation may leave its unit out
    is_money = figure.kind in units.CURRENCIES
    if question.unit == "%":
        return figure.kind in ("%", "pp")
    if question.unit in units.CURRENCIES or (question.scale and question.unit == "number"):
        return is_money or bool(figure.scale)
    if question.unit == "ratio":
        return not figure.scale
    return question.unit in ("", "number", "year", figure.kind)


def _restatements(amounts: Sequence[Figure], result: Figure, text: str) -> list[Figure]:
    """The later amounts that give `result` again, each as the last amount of its sentence."""
    return [
        figure
        for figure, after in zip(amounts, [*amounts[1:], None], strict=True)
        if figure.start > result.start and _restates(figure, result)
        if after is None or _sentence_start(text, after.start) > figure.start
    ]


def _form(figure: Figure) -> tuple[str, bool, bool]:
    assert figure.number is not None
    return figure.kind, bool(figure.scale), figure.number == int(figure.number)


def _preferring(figures: list[Figure], *tests: Callable[[Figure], bool]) -> list[Figure]:
    """Keep the figures that meet each test in turn, unless none does."""
    for test in tests:
        figures = [figure for figure in figures if test(figure)] or figures
    return figures


def _stressed(amounts: Sequence[Figure], bold: Sequence[str], text: str) -> list[Figure]:
    """Return the one amount in bold, unless a later calculation gives another result."""
    values = {figure.value for part in bold for figure in find_figures(part, ())}
    found = [figure for figure in amounts if figure.value in values]
    if len({figure.value for figure in found}) != 1:
        return []
    later = [f for f in amounts if f.start > found[-1].start and _follows_equals(f, text)]
    return found if not later or _restates(found[-1], later[-1]) else []


def _follows_equals(figure: Figure, text: str) -> bool:
    return _EQUALS.search(text, max(0, figure.start - 16), figure.start) is not None


def _sentence_start(text: str, position: int) -> int:
    floor = max(0, position - _REACH)
    return max(
        (found.end() for found in SENTENCE_BREAK.finditer(text, floor, position)), default=floor
    )


def _clause_before(figure: Figure, text: str, start: int) -> str:
    return re.split(r"[,;:=]", text[start : figure.start])[-1]


def _is_formula(closing: Sequence[Figure], text: str) -> bool:
    """Whether the amounts are operands, bounds or roots, and so not the result."""
    neighbours = (text[max(0, f.start - 2) : f.start] + text[f.end : f.end + 1] for f in closing)
    return not _PART_OF_A_FORMULA.isdisjoint("".join(neighbours)) or any(
        _OPERATOR.fullmatch(text, a.end, b.start) for a, b in pairwise(closing)
    )


def _restates(figure: Figure, result: Figure) -> bool:
    """Whether `figure` gives a calculation's result again, perhaps rounded or in another scale."""
    assert figure.number is not None and result.number is not None
    return any(
        rounds_to(abs(result.number).scaleb(power), abs(figure.number))
        for power in (0, 2, figure.scale)
    )


def _precision(figure: Figure) -> int:
    assert figure.number is not None
    return -len(figure.number.as_tuple().digits)
