"""Checks the figures that a reply concludes with against those of `expected`."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import lru_cache

from driftlab.answers import units
from driftlab.answers.figures import TIME_KINDS, Figure, find_figures, is_time, rounds_to
from driftlab.answers.final import Final
from driftlab.answers.put_forward import in_bold, is_compared, of_the_year_asked, put_forward
from driftlab.answers.question import Question, scales_in
from driftlab.answers.stances import find_stances, opposed, words_a_minus
from driftlab.answers.text import CONCLUDES, TAKES_BACK, sentences
from driftlab.answers.tolerance import Tolerance, close
from driftlab.answers.vocabulary import FILLERS
from driftlab.answers.working import shows_calculation, working_ends

_EXPLAINS = re.compile(
    r"\W*(?:here(?:'s| is| are)|this (?:is|was)|calculation|explanation|breakdown|working|check)",
    re.I,
)
_INFERS = re.compile(r"\w[^\n]*\b(?:is|was|are|were) (?:therefore|thus) [^\n]*\Z")
_DECLINES = re.compile(
    r"(?:\bnot|n't|\bcannot|\bunable|\bimpossible)(?: (?:able|possible|appear))?(?: to| be)? "
    r"(?:determine|find|found|calculate|answer|give|contain|include|provide)d?\b",
    re.I,
)
_GOES_ON = re.compile(r"\b(?:however|but|assum\w+|though|although|estimate\w*)\b", re.I)
_OPENING = 300  # characters
_IN_A_FORMULA = re.compile(r"[√^π]|\d[a-z] ?[-+]")
_IS_A_FORMULA = re.compile(
    r"(?=.*(?:[√^π+(\[]|[a-z] ?-))(?:[^A-Za-z$€£%]|(?<![a-z])[a-z](?![a-z]))+"
)
_CHECKS = re.compile(
    r"\n[^\w\n]{0,6}(?:let(?:'s| me) |to )?"
    r"(?:(?:double-)?check|verify|verification|(?:for|by) (?:comparison|reference|context))\b"
    r"(?=[\s\S]{0,240}\Z)",
    re.I,
)
_COUNTED = re.compile(r" ([a-z]+)")


def gives_figures(
    said: str,
    finals: Sequence[Final],
    expected: str,
    wanted: Sequence[Figure],
    tolerance_pct: Tolerance,
    question: Question,
    bold: Sequence[str],
) -> bool:
    """Whether plain text gives each wanted figure. One alone must be in its conclusion."""
    targets, rounding = _told_from_years(wanted, expected), tolerance_pct is not None
    if question.scales and len(targets) == 1 and targets[0].kind == "year":
        targets = [targets[0]._replace(kind="number")]  # "1832", in millions
    everything, stances = _read(said)
    given = _in_units_of(targets, everything, said)
    theirs = find_stances(expected)
    signed = not (words_a_minus(theirs) or "negative" in theirs)  # else both say it in words
    amounts = [target for target in targets if target.kind not in TIME_KINDS]
    is_marked = bool(finals) and finals[-1].kind == "marked"
    if is_marked and len(wanted) > 1 and _IS_A_FORMULA.fullmatch(expected):  # 2√3 is not 3√2
        return _formula(expected) in (
            _formula(finals[-1].text),
            _formula(*(f.text for f in finals)),
        )
    if len(amounts) == 1 or (is_marked and len(targets) == 1):
        conclusion = _conclusion(said, finals, question, targets[0])
        if conclusion == said and not finals and _declines(said):
            return False
        if conclusion == said and amounts:
            dated = of_the_year_asked(given, said, question)
            stressed = in_bold(dated, bold, said, question)
            given = put_forward(stressed, said, question, signed=signed)
            if rounding and stressed != dated:
                given += _before_rounding(given, dated, question)
        elif conclusion != said:
            if is_marked and _IN_A_FORMULA.search(conclusion):  # √2 is not 2
                return conclusion.replace(" ", "") == expected.replace(" ", "")
            found = _told_from_years(find_figures(conclusion), conclusion)
            found = of_the_year_asked(found, conclusion, question)
            found = put_forward(found, conclusion, question, signed=signed)
            given = _in_units_of(targets, found, conclusion)
            stances = find_stances(finals[-1].sentence if is_marked else conclusion)
            given += _before_rounding(given, everything, question) if rounding else []
            given += [figure for figure in everything if amounts and is_time(figure, said)]
    elif len(targets) == 1:
        given = in_bold(given, bold, said, question)
    given = given + _in_the_scale_named(given, said)
    if words_a_minus(stances):
        given = given + [f._replace(number=-f.number) for f in given if f.number and f.number > 0]
    # Of a long reply's directions, one that agrees is enough.
    agrees = set(theirs) <= set(stances) or not opposed(stances, theirs, strict=False)
    return agrees and all(
        any(_meets(figure, target, tolerance_pct, question) for figure in given)
        for target in targets
    )


@lru_cache(maxsize=2)  # a reply is checked with and without the tolerance, and for each alternative
def _read(said: str) -> tuple[tuple[Figure, ...], tuple[str, ...]]:
    return tuple(_told_from_years(find_figures(said), said)), find_stances(said)


def _formula(*parts: str) -> str:
    """Without spaces, and without the "x =" of a solution."""
    return re.sub(r"\A[a-z]=", "", ",".join(parts).replace(" ", ""))


def _conclusion(said: str, finals: Sequence[Final], question: Question, target: Figure) -> str:
    """What a marker holds, or what follows the working. A reply with neither counts whole."""
    stated = " ;\n".join(final.text for final in finals if final.kind == "marked")
    if stated and find_figures(stated):
        return stated[working_ends(stated) or 0 :] if len(finals) == 1 else stated
    corrected = TAKES_BACK.split(said)[-1]
    said = corrected if corrected != said and _own_amounts(corrected, question) else said
    result = working_ends(said)
    tail = sentences(said[result or 0 :])
    for index in range(len(tail) - 1, max(0, len(tail) - 5), -1):
        rest = " ;\n".join(tail[index:])
        cued = CONCLUDES.match(rest) or _INFERS.match(rest)
        concludes = cued and _own_amounts(rest, question)
        if concludes and not (target.kind == "%" and _only_money(rest)):
            return rest
    if result is None or not shows_calculation(said):
        return said
    if (check := _CHECKS.search(said)) and (before := working_ends(said[: check.start()])):
        said, result = said[: check.start()], before  # what follows is an aside
    # An answer may come first, with working that explains it or ends on the question's figures.
    rest, (first, *others) = said[result:], sentences(said[:result])
    explained = others and "=" not in first and _EXPLAINS.match(others[0])
    return f"{first} ;\n{rest}" if explained or not _own_amounts(rest, question) else rest


def _declines(said: str) -> bool:
    """Whether a reply opens by saying that it has no answer, and never turns round."""
    refusal = _DECLINES.search(said, 0, _OPENING)
    if refusal is None or _GOES_ON.search(said, refusal.end()):
        return False
    before = said[: refusal.start()]
    return all(is_time(figure, before) for figure in find_figures(before))


def _own_amounts(text: str, question: Question) -> bool:
    return any(
        not (is_time(figure, text) or figure.value in question.figures or is_compared(figure, text))
        for figure in find_figures(text)
    )


def _only_money(text: str) -> bool:
    return all(figure.kind in units.CURRENCIES for figure in find_figures(text))


def _in_units_of(targets: Sequence[Figure], figures: Sequence[Figure], text: str) -> list[Figure]:
    """A bare 30 may be the 30 days that are wanted, and 30 branches are not."""
    if any(target.kind in ("number", "year", *units.CURRENCIES) for target in targets):
        return list(figures)
    return [
        figure
        for figure in figures
        if figure.kind != "number"
        or not (counted := _COUNTED.match(text, figure.end))
        or counted[1] in FILLERS
    ]


def _in_the_scale_named(figures: Sequence[Figure], said: str) -> list[Figure]:
    """The $3,200 of a reply that says "in millions" may be $3.2 billion."""
    if len(scales := scales_in(said)) != 1:
        return []
    return [
        figure._replace(number=figure.number.scaleb(scale), scale=scale)
        for scale in scales
        for figure in figures
        if figure.number and not figure.scale and figure.kind in units.CURRENCIES
        if not said.startswith(" per ", figure.end)
    ]


def _before_rounding(
    given: Sequence[Figure], everything: Sequence[Figure], question: Question
) -> list[Figure]:
    """The $1,577 million of the working that "about $1.6 billion" stands for."""
    rounded = [f for f in given[:8] if f.number and (f.scale or f.number != int(f.number))]
    return [
        figure
        for figure in everything
        for short in rounded
        if figure.number and short.number and figure.kind in (short.kind, "number")
        if any(
            rounds_to(figure.number.scaleb(scale), short.number)
            for scale in (0, *(() if figure.scale else question.scales))
        )
    ]


def _told_from_years(figures: Sequence[Figure], text: str) -> list[Figure]:
    """Here a year must match exactly, so "2,010" is told from 2010."""
    return [
        figure._replace(kind="number")
        if figure.kind == "year" and not is_time(figure, text)
        else figure
        for figure in figures
    ]


def _meets(figure: Figure, target: Figure, tolerance_pct: Tolerance, question: Question) -> bool:
    if figure.number is None or target.number is None:
        return figure.value == target.value or _within_date(figure, target)
    if "year" in (figure.kind, target.kind):  # or an amount that looks like one
        return target.number in (figure.number, *_readings(figure, target, question))
    return any(
        close(float(number), float(target.number), tolerance_pct or 0)
        or (tolerance_pct is not None and _differs_by_rounding(number, target))
        or (question.decimals is not None and _is_rounded(number, target.number, question.decimals))
        for number in _readings(figure, target, question)
    )


def _readings(figure: Figure, target: Figure, question: Question) -> Iterator[Decimal]:
    """What a figure may come to, in the unit and scale that the target is written in."""
    assert figure.number is not None
    number, bare = figure.number, figure.kind in ("number", "year")
    asked = question.currencies if target.kind in ("number", "year") else ()
    if asked and figure.kind in units.CURRENCIES and figure.kind not in asked:
        return
    if target.kind in ("number", "year", figure.kind) or (bare and target.kind in units.CURRENCIES):
        yield number
        for scale in question.scales if figure.kind != "%" else ():
            if not target.scale and (figure.scale or not bare):
                yield number.scaleb(-scale)
            elif target.scale and not figure.scale:
                yield number.scaleb(scale)
    if figure.kind == "%" and target.kind == "number" and target.number != int(target.number or 0):
        yield number.scaleb(-2)
    elif bare and target.kind == "%" and not figure.scale:
        if number != int(number):
            yield number.scaleb(2)
        if question.wants_percent:
            yield number
    elif bare and target.kind not in ("number", "year", *units.CURRENCIES):
        yield number  # "30" for "30 days"


def _differs_by_rounding(number: Decimal, target: Figure) -> bool:
    """Whether either is the other to fewer digits. A plain whole number is expected exactly."""
    assert target.number is not None
    whole = target.number.as_tuple().exponent == 0 and target.kind != "%"
    return rounds_to(target.number, number) or (not whole and rounds_to(number, target.number))


def _is_rounded(number: Decimal, target: Decimal, decimals: int) -> bool:
    """Whether `target` has decimals, and is `number` rounded to them, or to as many as asked."""
    exponent = int(target.as_tuple().exponent)
    half = Decimal(5).scaleb(min(exponent, -decimals) - 1)
    return exponent < 0 and bool(target) and abs(number - target) < half


def _within_date(figure: Figure, target: Figure) -> bool:
    """A full date gives its year, its month, and its day of the year."""
    if figure.kind != "date":
        return False
    return figure.value.startswith(f"{target.value}-") or f"-{figure.value[4:]}" == target.value
