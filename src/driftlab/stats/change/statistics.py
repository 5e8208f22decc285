"""One case's statistics: element 0 as observed, then one for each shuffle of its run labels."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from driftlab.scoring.level import Level
from driftlab.scoring.levels import ANSWER, OUTPUT
from driftlab.stats.change.pool import PooledCase
from driftlab.stats.permutation import Floats


class LevelStatistics(NamedTuple):
    effect: Floats  # half the unbiased squared MMD
    outlier_score: Floats  # how much more of the new run's replies are unlike the case's others
    reversal: Floats  # the share that left one run's only outcome, if that is most; else 0
    per_case: list[Floats]  # those that can single out this case


class ShuffledCase:
    def __init__(self, pool: PooledCase, shuffles: int, rng: np.random.Generator) -> None:
        self._pool = pool
        self._all = pool.old + pool.new
        self._m, self._n = pool.old.sum(), pool.new.sum()
        drawn = rng.multivariate_hypergeometric(
            self._all.astype(int), int(self._n), shuffles, method="count"
        )
        self._new = np.vstack([pool.new, drawn])
        self._old = self._all - self._new

    @cached_property
    def _gain(self) -> Floats:
        gain: Floats = self._new / self._n - self._old / self._m
        return gain

    def shift(self, values: Floats) -> Floats:
        """The new run's mean of a value for each item, less the baseline's. NaN is left out."""
        if (known := ~np.isnan(values)).all():
            return self._gain @ values
        centred = np.where(known, values - np.average(values[known], weights=self._all[known]), 0)
        return self._gain @ centred

    def shifts(self, values: Floats) -> Floats:
        """Return the `shift` of each row of `values`."""
        return values @ self._gain.T

    def at(self, level: Level) -> LevelStatistics:
        same = self._pool.same(level)
        within_old, within_new, between = self._means(same)
        effect = self._effect(within_old, within_new, between)
        left = np.zeros(len(between))
        if within_old is not None:
            left = np.where((within_old > 1 - 1e-9) & (between < 0.5 - 1e-9), 1 - between, left)
        if within_new is not None:
            left = np.where((within_new > 1 - 1e-9) & (between < 1e-9), 1.0, left)
        if level is OUTPUT:
            effect = self._effect(*self._means(self._pool.text_similarity()))
        per_case = [effect]
        if level is ANSWER and len(set((sizes := self._pool.sizes)[~np.isnan(sizes)])) > 1:
            per_case.append(np.abs(self.shift(sizes)))
        odd = 1 - (same @ self._all - 1) / (self._all.sum() - 1)
        return LevelStatistics(effect, self.shift(odd), left, per_case)

    def _means(self, kernel: Floats) -> tuple[Floats | None, Floats | None, Floats]:
        """Over pairs within the baseline, within the new run, and between. The diagonal is 1."""
        m, n = self._m, self._n
        weighted = self._new @ kernel
        new_new = np.einsum("ij,ij->i", weighted, self._new)
        new_old = weighted @ self._all - new_new
        old_old = self._all @ kernel @ self._all - 2 * new_old - new_new
        return (
            (old_old - m) / (m * (m - 1)) if m > 1 else None,
            (new_new - n) / (n * (n - 1)) if n > 1 else None,
            new_old / (m * n),
        )

    @staticmethod
    def _effect(within_old: Floats | None, within_new: Floats | None, between: Floats) -> Floats:
        within = [side for side in (within_old, within_new) if side is not None]
        effect: Floats = (np.mean(within, axis=0) if within else 1) - between
        return effect
