"""Pieces that the permutation tests share.

A test is an array of a statistic: element 0 as observed, then one for each shuffle. The share of
that array at or above element 0 is p = (1 + hits) / (1 + shuffles).
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

ALPHA = 0.05
# The promise is 5%. An exact test at 5% would break it in half of all long series of checks.
SIGNIFICANCE = 0.04
SEED = 0


def p_values(statistic: Floats) -> Floats:
    """The p-value that each element would have, had it been the observed one."""
    rounded = np.round(statistic, 9)  # so that float noise does not break a tie
    below = np.searchsorted(np.sort(rounded), rounded, side="left")
    return (len(rounded) - below) / len(rounded)


def observed_p(statistic: Floats, observed: float | None = None) -> float:
    """The p-value of element 0, or of another `observed` value of the statistic."""
    value = statistic[0] if observed is None else observed
    return float(np.mean(np.round(statistic, 9) >= np.round(value, 9)))


def smallest_p(tests: Sequence[Floats], weights: Sequence[float]) -> Floats:
    """For each shuffle, the smallest weighted p-value that any of the tests gives it."""
    found: Floats = np.minimum.reduce(
        [p_values(t) / w for t, w in zip(tests, weights, strict=True)]
    )
    return found


def westfall_young(tests: Sequence[Floats], weights: Sequence[float] | None = None) -> list[float]:
    """Each test's p-value, corrected for all of them (Westfall and Young's minimum p).

    The tests must come from the same shuffles. Tests that say the same thing then cost nothing.
    A test with twice the weight gets twice the share of the false alarms.
    """
    weights = weights or [1] * len(tests)
    smallest = smallest_p(tests, weights)
    return [
        float(np.mean(smallest <= observed_p(t) / w)) for t, w in zip(tests, weights, strict=True)
    ]


def extremeness(statistic: Floats) -> Floats:
    """Put a statistic on a scale on which the largest of many different ones can be taken.

    Among many tests, some shuffle of each has the smallest p that shuffles can give. Such ties go
    to the statistic that lies furthest out.
    """
    distance = (statistic - statistic.mean()) / (statistic.std() + 1e-6)
    found: Floats = -np.log(p_values(statistic)) + 1e-3 * distance
    return found


def holm(p: Sequence[float]) -> list[float]:
    """P-values corrected so that the chance of any false finding stays below their level."""
    result, running = [1.0] * len(p), 0.0
    for rank, index in enumerate(sorted(range(len(p)), key=p.__getitem__)):
        running = max(running, (len(p) - rank) * p[index])
        result[index] = min(1.0, running)
    return result


def benjamini_hochberg(p: Sequence[float]) -> list[float]:
    """Q-values: the false-discovery rate at which each would be reported."""
    result, running = [1.0] * len(p), 1.0
    for rank, index in reversed(list(enumerate(sorted(range(len(p)), key=p.__getitem__), 1))):
        running = min(running, len(p) * p[index] / rank)
        result[index] = running
    return result
