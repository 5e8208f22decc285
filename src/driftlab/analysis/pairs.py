"""Sums over pairs of replies, worked out over distinct replies and their counts."""

import random
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, combinations
from typing import Generic, TypeVar

T = TypeVar("T")

EXACT_UP_TO = 100  # distinct replies in a case
SAMPLED_PAIRS = 2000
SAMPLE_SEED = 0


def pair_count(n: int) -> int:
    return n * (n - 1) // 2


def matching_pairs(counts: Iterable[int]) -> int:
    """The pairs that fall inside one group, for groups of these sizes."""
    return sum(map(pair_count, counts))


class Pairs(Generic[T]):
    """Every pair among some replies, given as (distinct item, count) in a repeatable order."""

    def __init__(self, counted: Sequence[tuple[T, int]]) -> None:
        self._counted = counted
        self.sampled = len(counted) > EXACT_UP_TO

    def total(self, score: Callable[[T, T], float]) -> float:
        """The sum of `score` over all pairs. Pairs of equal items are always counted exactly."""
        equal = sum(pair_count(n) * score(item, item) for item, n in self._counted if n > 1)
        if not self.sampled:
            unequal = combinations(self._counted, 2)
            return equal + sum(m * n * score(a, b) for (a, m), (b, n) in unequal)
        counts = [n for _, n in self._counted]
        mean = sum(score(a, b) for a, b in self._sample(counts)) / SAMPLED_PAIRS
        return equal + mean * (pair_count(sum(counts)) - matching_pairs(counts))

    def _sample(self, counts: list[int]) -> Iterable[tuple[T, T]]:
        """Uniform draws from the pairs of unequal items."""
        # Python promises the same sequence for ever from random() alone, and verify repeats this.
        draw = random.Random(SAMPLE_SEED).random
        ends = list(accumulate(counts))
        first_ends = list(accumulate(n * (ends[-1] - n) for n in counts))
        for _ in range(SAMPLED_PAIRS):
            first = bisect_right(first_ends, int(draw() * first_ends[-1]))
            position = int(draw() * (ends[-1] - counts[first]))
            if position >= ends[first] - counts[first]:
                position += counts[first]
            yield self._counted[first][0], self._counted[bisect_right(ends, position)][0]


def cross_mean(
    first: Sequence[tuple[T, int]], second: Sequence[tuple[T, int]], score: Callable[[T, T], float]
) -> float:
    """The mean of `score` over pairs with one reply from each side."""
    if max(len(first), len(second)) <= EXACT_UP_TO:
        total = sum(m * n * score(a, b) for a, m in first for b, n in second)
        return total / (sum(m for _, m in first) * sum(n for _, n in second))
    rng = random.Random(SAMPLE_SEED)
    left, right = (
        rng.choices([item for item, _ in side], [n for _, n in side], k=SAMPLED_PAIRS)
        for side in (first, second)
    )
    return sum(map(score, left, right)) / SAMPLED_PAIRS
