"""Formats counts, lists, percentages, money and paths for messages and reports."""

import json
import shlex
from collections.abc import Collection
from itertools import islice
from math import floor, log10
from pathlib import Path
from typing import Any

from driftlab.core.json_numbers import LongDecimal


def count_of(number: int, noun: str) -> str:
    plural = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"


def ordinal(number: int) -> str:
    ending = {1: "st", 2: "nd", 3: "rd"}.get(0 if 10 < number % 100 < 14 else number % 10, "th")
    return f"{number:,}{ending}"


def some_of(items: Collection[str], most: int = 5) -> str:
    shown = ", ".join(islice(items, most))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def percent(share: float | None) -> str:
    """Format a share as a percentage. Only exactly 0 and 1 are shown as 0% and 100%."""
    if share is None:
        return "n/a"
    if share in (0, 1):
        return f"{share:.0%}"
    if not 0.001 <= share <= 0.999:
        return ">99.9%" if share > 0.5 else "<0.1%"
    return f"{share:.1%}".replace(".0%", "%")


def dollars(amount: float | None) -> str:
    """Format a cost with enough decimals that a non-zero amount never shows as $0.00."""
    if amount is None:
        return "n/a"
    places = 2 if amount >= 1 or not amount else 2 - floor(log10(amount))
    return f"${amount:,.{places}f}"


def shell_path(path: Path | str) -> str:
    """Quote a path for a shell command, relative to the working directory if it is inside it."""
    path, here = Path(path), Path.cwd()
    return shlex.quote(str(path.relative_to(here) if path.is_relative_to(here) else path))


def scalar_text(value: Any) -> str:
    if isinstance(value, LongDecimal):
        return value.written
    return value if isinstance(value, str) else json.dumps(value)
