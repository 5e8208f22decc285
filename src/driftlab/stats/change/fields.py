"""The parts of the change test that look at single fields, and at the numeric score."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from driftlab.stats.change.pool import PooledCase
from driftlab.stats.change.statistics import ShuffledCase
from driftlab.stats.permutation import Floats, extremeness


class FieldTotals:
    """Each field's statistics, and the score's, summed over the cases."""

    def __init__(self, shuffles: int) -> None:
        self._effect: dict[str, Floats] = defaultdict(lambda: np.zeros(shuffles + 1))
        self._outlier_score: dict[str, Floats] = defaultdict(lambda: np.zeros(shuffles + 1))
        self._shift, self._squared_shift, self._spread = np.zeros((3, shuffles + 1))

    def add(self, pool: PooledCase, shuffled: ShuffledCase) -> None:
        counts = pool.old + pool.new
        for path, classes in pool.fields.items():
            members = np.equal.outer(np.arange(classes.max() + 1), classes).astype(float)
            shares = members @ counts / (counts @ (classes >= 0))
            members[:, classes < 0] = shares[:, None]  # a reply with no value moves no share
            gains = shuffled.shifts(members)
            self._effect[path] += np.einsum("ij,ij->j", gains, gains)
            self._outlier_score[path] += (1 - shares) @ gains
        if len(set(pool.scores[~np.isnan(pool.scores)])) > 1:
            shift = shuffled.shift(pool.scores)
            self._shift += shift
            self._squared_shift += shift**2
            known = ~np.isnan(pool.scores)
            middle = np.average(pool.scores[known], weights=counts[known])
            self._spread += shuffled.shift(np.abs(pool.scores - middle))

    def by_field(self) -> Mapping[str, Floats]:
        """Return one statistic a field: it has other values, or is more or less steady."""
        return {
            path: np.maximum(extremeness(effect), extremeness(np.abs(self._outlier_score[path])))
            for path, effect in self._effect.items()
        }

    def score_tests(self) -> list[tuple[str, Floats]]:
        """All cases may move one way, or each its own way."""
        return [("worse", _scaled(np.abs(self._shift))), ("broad", _scaled(self._squared_shift))]

    def spread_tests(self) -> list[tuple[str, Floats]]:
        """Scores may lie further from their case's mean than they did, or nearer to it."""
        return [("broad", _scaled(self._spread)), ("better", _scaled(-self._spread))]


def _scaled(statistic: Floats) -> Floats:
    """A score may have any scale, and ties are found by rounding."""
    return statistic / (np.abs(statistic).max() or 1)
