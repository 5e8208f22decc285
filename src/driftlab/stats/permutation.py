"""Pieces that the permutation tests share.

A test is an array of a statistic: element 0 as observed, then one for each shuffle. The share of
that array at or above element 0 is p = (1 + hits) / (1 + shuffles).
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

ALPHA = 0.05
SEED = 0


def p_values(statistic: Floats) -> Floats:
    """The p-value that each element would have, had it been the observed one."""
    rounded = np.round(statistic, 9)  # so that float noise does not break a tie
    below = np.searchsorted(np.sort(rounded), rounded, side="left")
    return (len(rounded) - below) / len(rounded)


def westfall_young(tests: Sequence[Floats], weights: Sequence[float] | None = None) -> list[float]:
    """Each test's p-value, corrected for all of them (Westfall and Young's minimum p).

    The tests must come from the same shuffles. Tests that say the same thing then cost nothing.
    A test with twice the weight gets twice the share of the false alarms.
    """
    each = [p_values(t) / w for t, w in zip(tests, weights or [1] * len(tests), strict=True)]
    smallest = np.minimum.reduce(each)
    return [float(np.mean(smallest <= p[0])) for p in each]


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
