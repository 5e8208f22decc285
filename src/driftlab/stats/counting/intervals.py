"""95% intervals for a plain mean of per-case rates."""

from collections.abc import Sequence
from typing import NamedTuple

TAIL = 0.025


class Interval(NamedTuple):
    low: float
    high: float


def independent_pairs(replies: int) -> int:
    """Pairs that share no reply. The count of all pairs would overstate the evidence."""
    return replies // 2


def effective_size(sizes: Sequence[float]) -> float:
    """Cases x the harmonic mean of their sizes: a small case weighs as much as a large one."""
    return len(sizes) ** 2 / sum(1 / size for size in sizes)


def clopper_pearson(rate: float, size: float, tail: float = TAIL) -> Interval:
    from scipy.special import betaincinv  # a quarter of a second, so only on use

    hits = rate * size
    low = 0.0 if rate <= 0 else float(betaincinv(hits, size - hits + 1, tail))
    high = 1.0 if rate >= 1 else float(betaincinv(hits + 1, size - hits, 1 - tail))
    return Interval(low, high)
