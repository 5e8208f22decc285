"""JSON numbers with more digits than a float holds, such as a token amount with 18 decimals."""

import math
from decimal import Decimal
from typing import Self

_ALWAYS_HELD = 15  # a float keeps every decimal of this many digits


class LongDecimal(float):
    """A float that is compared and shown by the digits that were written."""

    digits: str

    def __new__(cls, digits: str) -> Self:
        number = super().__new__(cls, digits)
        number.digits = digits
        return number

    def __getnewargs__(self) -> tuple[str]:  # type: ignore[override]
        return (self.digits,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LongDecimal) and self.digits == other.digits

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.digits)


def read_decimal(text: str) -> float:
    """Read a JSON number that has a fraction or an exponent, and lose none of its digits."""
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text} is not a finite number")
    if len(text) <= _ALWAYS_HELD or not number or (exact := Decimal(text)) == Decimal(repr(number)):
        return number
    return int(exact) if exact == int(exact) else LongDecimal(f"{exact:f}".rstrip("0"))
