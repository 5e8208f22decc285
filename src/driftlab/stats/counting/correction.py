"""Estimates what a rate would be if people labelled every item, from their labels of a sample.

The machine's verdicts predict the labels, and the sample measures the error of that prediction
(prediction-powered inference). docs/methods.md has the method, and its measured coverage.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import hypot, sqrt
from typing import NamedTuple

import numpy as np

from driftlab.stats.counting.intervals import TAIL, Interval, clopper_pearson


class Observed(NamedTuple):
    """An item of the sample."""

    weight: float
    verdict: float  # the machine's
    label: bool | None  # None if it was skipped


class Population(NamedTuple):
    """All of the items. Every figure but `unlabelled` is a share of the rate."""

    weight: float
    machine: float  # the weighted sum of the machine's verdicts
    fixed: float  # what the rate has whatever the labels say
    bounds: Interval  # the rate if every item that has no label were a no, and a yes
    unlabelled: int


@dataclass(frozen=True)
class Correction:
    population: Population
    sample: Sequence[Observed]  # in the order drawn, up to the last that has a label
    # The interval that the rate would have if it were counted from labels of every item.
    run_interval: Callable[[float], Interval]

    @property
    def skipped(self) -> int:
        return sum(item.label is None for item in self.sample)

    @property
    def value(self) -> float:
        return self._within_bounds(self._estimate(None)[0])

    @property
    def interval(self) -> Interval:
        """People may skip the hard items, so each counts against one end, and for the other."""
        (worst, below), (best, above) = self._estimate(False), self._estimate(True)
        worst, best = min(worst, self.value), max(best, self.value)
        return Interval(self._ends(worst, below).low, self._ends(best, above).high)

    def labels_needed(self, minimum: float) -> int | None:
        """Return about how many more labels would settle a gate, if the estimate holds."""
        value, margin = self.value, self._estimate(None)[1]
        read, left = len(self.sample) - self.skipped, self.population.unlabelled

        def settles(more: int) -> bool:
            shrinkage = sqrt(max(read, 1) / (read + more) * (1 - more / left))
            low, high = self._ends(value, margin * shrinkage)
            return low >= minimum or high < minimum

        choices = range(max(min(self.skipped, left), 1), left + 1)
        found = bisect_left(choices, True, key=settles)
        return choices[found] if found < len(choices) else None

    def _estimate(self, skipped_as: bool | None) -> tuple[float, float]:
        """Return the rate and its margin. With None, the skipped items are left out."""
        from scipy.special import stdtrit

        whole = self.population
        filled = (i._replace(label=skipped_as) if i.label is None else i for i in self.sample)
        known = [item for item in filled if item.label is not None]
        if len(known) < 2:
            return whole.fixed + whole.machine, 1.0
        weights, verdicts, labels = np.array(known, float).T
        spread, size = verdicts.var(ddof=1), len(known)
        trust = np.clip(np.cov(labels, verdicts)[0, 1] / spread, 0, 1) if spread > 1e-12 else 1.0
        errors = labels - trust * verdicts
        # Des Raj: the errors seen so far, and this one for all the weight that was left to draw.
        seen, used = (np.cumsum(each) - each for each in (weights * errors, weights))
        totals = seen + errors * (whole.weight - used)
        noise = stdtrit(size - 1, 1 - TAIL) * totals.std(ddof=1) / sqrt(size)
        unseen = whole.weight * clopper_pearson(0, size).high  # errors that a sample may all miss
        return float(whole.fixed + trust * whole.machine + totals.mean()), hypot(noise, unseen)

    def _ends(self, rate: float, margin: float) -> Interval:
        """Combine the margin of the labels with that of the run's own trials."""
        rate = self._within_bounds(rate)
        low, high = map(self._within_bounds, (rate - margin, rate + margin))
        own = self.run_interval(rate)
        return Interval(
            max(0.0, rate - hypot(rate - low, rate - own.low)),
            min(1.0, rate + hypot(high - rate, own.high - rate)),
        )

    def _within_bounds(self, rate: float) -> float:
        low, high = self.population.bounds
        return min(max(rate, low, 0.0), high, 1.0)
