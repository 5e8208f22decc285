"""Sums over all pairs of replies, computed from the distinct replies and their counts.

`driftlab verify` recomputes these sums for stored bundles, so their results must never change.
"""

import random
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, combinations
from typing import TypeVar

T = TypeVar("T")

EXACT_UP_TO = 100  # with more distinct replies than this, pairs are sampled
SAMPLED_PAIRS = 2000
SAMPLE_SEED = 0


def pair_count(n: int) -> int:
    return n * (n - 1) // 2


def matching_pairs(counts: Iterable[int]) -> int:
    """Count the pairs whose members are in the same group, given the group sizes."""
    return sum(map(pair_count, counts))


def unequal_pairs(counts: Sequence[int]) -> int:
    return pair_count(sum(counts)) - matching_pairs(counts)


def pair_total(counted: Sequence[tuple[T, int]], score: Callable[[T, T], float]) -> float:
    """Sum `score` over all pairs, given (distinct item, count) in a deterministic order.

    Above `EXACT_UP_TO` distinct items, the sum over unequal pairs is estimated from a sample.
    """
    equal = sum(pair_count(n) * score(item, item) for item, n in counted if n > 1)
    if len(counted) <= EXACT_UP_TO:
        return equal + sum(m * n * score(a, b) for (a, m), (b, n) in combinations(counted, 2))
    counts = [n for _, n in counted]
    drawn = sum(score(counted[i][0], counted[j][0]) for i, j in sampled_pairs(counts))
    return equal + drawn / SAMPLED_PAIRS * unequal_pairs(counts)


def sampled_pairs(counts: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Sample pairs of unequal replies uniformly, as indexes into `counts`."""
    # random() is the only method whose sequence Python guarantees across versions.
    draw = random.Random(SAMPLE_SEED).random
    ends = list(accumulate(counts))
    first_ends = list(accumulate(n * (ends[-1] - n) for n in counts))
    for _ in range(SAMPLED_PAIRS):
        first = bisect_right(first_ends, int(draw() * first_ends[-1]))
        position = int(draw() * (ends[-1] - counts[first]))
        if position >= ends[first] - counts[first]:
            position += counts[first]
        yield first, bisect_right(ends, position)


def class_sizes(classes: Sequence[int | None], counted: Sequence[tuple[T, int]]) -> Counter[int]:
    """Count the replies in each equivalence class, given each variant's class and count."""
    sizes: Counter[int] = Counter()
    for number, (_, count) in zip(classes, counted, strict=True):
        if number is not None:
            sizes[number] += count
    return sizes
