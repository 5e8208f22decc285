"""Compares two concluded amounts, and forgives only the rounding that their digits show."""

from collections.abc import Iterator
from decimal import Decimal

from driftlab.answers import units
from driftlab.answers.figures import Figure
from driftlab.answers.question import Question
from driftlab.answers.tolerance import Tolerance, is_close

_NO_UNIT = frozenset({"number", "year"})


def same_amount(
    a: Figure,
    b: Figure,
    question: Question,
    tolerance_pct: Tolerance = 0.0,
    *,
    b_expected: bool = False,
) -> bool | None:
    """Whether two amounts are equal. None if another scale or unit could make them so."""
    if a.number is None or b.number is None:
        return a.value == b.value
    if units.may_convert(a.value, b.value):
        return None
    named = {a.kind, b.kind} - _NO_UNIT
    asked = question.currencies if a.kind != b.kind else ()
    if len(named) > 1 or (asked and (named & units.CURRENCIES).difference(asked)):
        return False
    pairs = list(_in_one_unit(a, b, question))
    if any(is_close(float(x), float(y), tolerance_pct or 0.0) for x, y in pairs):
        return True
    if tolerance_pct is not None:
        a_rounds, b_rounds = _may_be_rounded(a, b, question), _may_be_rounded(b, a, question)
        # A plain whole number in an answer key is meant exactly.
        is_plain = b.number.as_tuple().exponent == 0 and b.kind != "%" and not question.scale
        b_rounds &= not (b_expected and is_plain)
        for x, y in pairs:
            if (a_rounds and rounds_to(y, x, question.decimals)) or (
                b_rounds and rounds_to(x, y, question.decimals)
            ):
                return True
    for bare, scaled in ((a, b), (b, a)):
        if scaled.scale and not bare.scale and not question.scale:
            assert bare.number is not None and scaled.number is not None
            if any(rounds_to(bare.number.scaleb(n), scaled.number) for n in (3, 6, 9)):
                return None  # as 1577 and $1,577 million
    return False


def rounds_to(exact: Decimal, rounded: Decimal, decimals: int | None = None) -> bool:
    """Whether `rounded` is `exact` at its own precision.

    It takes two significant digits to say much, unless it has the `decimals` that were asked for.
    """
    _, digits, exponent = rounded.as_tuple()
    says_enough = len(digits) > 1 or (bool(rounded) and decimals == -int(exponent))
    half = Decimal(5).scaleb(int(exponent) - 1)
    return exact == rounded or (says_enough and abs(exact - rounded) <= half)


def _may_be_rounded(figure: Figure, other: Figure, question: Question) -> bool:
    """Whether a figure may be rounded. Fractions and plain sums of money are exact."""
    assert figure.number is not None
    is_money = not units.CURRENCIES.isdisjoint((figure.kind, other.kind))
    is_plain_sum = is_money and figure.number.as_tuple().exponent == 0 and not question.scale
    return "/" not in figure.value and not is_plain_sum


def _in_one_unit(a: Figure, b: Figure, question: Question) -> Iterator[tuple[Decimal, Decimal]]:
    """The two numbers as written, as a share and a percentage, and in the scale asked for."""
    assert a.number is not None and b.number is not None

    def conversions(figure: Figure, number: Decimal, other: Figure) -> Iterator[Decimal]:
        if figure.scale:
            return
        if figure.kind == "%" and other.kind in _NO_UNIT and other.number != int(other.number or 0):
            yield number.scaleb(-2)
        elif question.scale and "%" not in (figure.kind, other.kind):
            yield number.scaleb(question.scale)

    yield a.number, b.number
    yield from ((number, b.number) for number in conversions(a, a.number, b))
    yield from ((a.number, number) for number in conversions(b, b.number, a))
