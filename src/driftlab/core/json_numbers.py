"""JSON numbers that keep what a float would lose."""

import math
from decimal import Decimal
from typing import Self

_ALWAYS_HELD = 15  # a float keeps every decimal of this many digits


class WrittenFloat(float):
    """A JSON number that remembers its spelling, so that a reply of 4.10 is not retyped as 4.1."""

    __slots__ = ("written",)
    written: str

    def __new__(cls, written: str) -> Self:
        number = super().__new__(cls, written)
        number.written = written
        return number


class LongDecimal(WrittenFloat):
    """A number with more digits than a float holds, such as a token amount. All of them count."""

    def __eq__(self, other: object) -> bool:
        """Beside a plain float, as in a user's check, it is one too."""
        if isinstance(other, LongDecimal):
            return self.written == other.written
        return float(self) == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = float.__hash__


def read_decimal(text: str) -> float:
    """Read a JSON number that has a fraction or an exponent, and lose none of its digits."""
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text} is not a finite number")
    if len(text) <= _ALWAYS_HELD or not number or (exact := Decimal(text)) == Decimal(repr(number)):
        return number
    return int(exact) if exact == int(exact) else LongDecimal(f"{exact:f}".rstrip("0"))
