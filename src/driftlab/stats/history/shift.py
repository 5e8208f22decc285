"""Measures the distance between two windows of checks, and the distance that noise would give.

A reply is a vector of length 1, such as a 1 at its outcome, and a case's mean is its mix of
replies. Distances are squared: moving a share s of a case's replies to another outcome is 2 s².
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, chdtri

from driftlab.stats.permutation import Floats

Places = NDArray[np.intp]

REFERENCE = 14  # checks

# Until checks show it, a case's daily variation is taken to be the sampling noise of 20 replies.
_PRIOR_VARIATION = 0.05
_TINY = 1e-12


class Panel(NamedTuple):
    """The mix of replies in every check and case, for one level, rate or JSON field."""

    name: str
    means: NDArray[np.float32]  # by check, case and feature
    replies: Floats  # by check and case; 0 where the check lacks the case
    is_rate: bool = False  # its features mean the same in every case, so cases can be added up
    fields: int = 0  # for a field's panel: how many fields share one panel's false alarms


class CheckWindow:
    """Some checks of each case. `checks` has a row for each, and may differ from case to case."""

    def __init__(self, panel: Panel, checks: Places) -> None:
        cases = np.arange(panel.replies.shape[1])
        self.means: Floats = panel.means[checks, cases].astype(float)
        replies = panel.replies[checks, cases]
        self.present = replies > 0
        self.inverse: Floats = self.present / np.maximum(replies, 1)
        self.checks: Floats = self.present.sum(0)
        self.divisor: Floats = np.maximum(self.checks, 1)
        self.mean: Floats = self.means.sum(0) / self.divisor[:, None]
        self.residuals: Floats = (self.means - self.mean) * self.present[..., None]
        self.typical_inverse: Floats = self.inverse.sum(0) / self.divisor
        total = replies.sum(0)
        unlike = total * np.maximum(0, 1 - _squared(self.mean))
        self.spread: Floats = unlike / np.maximum(total - 1, 1)  # that two replies differ
        # A few replies that agree do not show that no other can come.
        self.smoothed_spread: Floats = (unlike + 1) / np.maximum(total, 1)
        self.freedom: Floats = self.divisor - 1
        sampling = self.spread * self.typical_inverse * self.freedom
        self.excess: Floats = _squared(self.residuals).sum(0) - sampling


def latest_window(panel: Panel, checks: Sequence[int]) -> CheckWindow:
    """Return each case's last appearances among `checks`, however long ago they were."""
    places = np.array(checks)
    if panel.replies[places[-REFERENCE:]].all():
        return CheckWindow(panel, places[-REFERENCE:, None])
    return CheckWindow(
        panel, places[np.argsort(panel.replies[places] > 0, 0, kind="stable")[-REFERENCE:]]
    )


@dataclass(frozen=True)
class Shift:
    """Arrays are by check and case, or by case. A case that either side lacks is all zeros."""

    residuals: Floats  # each check's means, less the reference's
    present: NDArray[np.bool_]
    noise: Floats  # the expected square of each residual, were the reference exact
    lumps: Floats  # what rare replies add to the variance of that square
    error: Floats  # the reference's own expected square error
    seen_noise: Floats  # of a typical earlier check, with nothing assumed
    reference: Floats

    @classmethod
    def of(cls, earlier: CheckWindow, later: CheckWindow) -> "Shift":
        present = later.present & (earlier.checks > 0)
        shared, spread = present.any(0), earlier.smoothed_spread
        excess = (earlier.excess + later.excess + _PRIOR_VARIATION * spread) * shared
        own = excess / (earlier.freedom + later.freedom + 1)
        # A case's own few checks say little, so half of its variation is that of cases like it.
        common = max(0.0, own.sum()) / max(_TINY, float(spread @ shared)) * spread
        own = np.maximum(own, 0)
        daily = (common + own * (common @ shared) / max(_TINY, own.sum())) / 2
        seen = earlier.spread * earlier.typical_inverse + earlier.excess / np.maximum(
            earlier.freedom, 1
        )
        return cls(
            residuals=(later.means - earlier.mean) * present[..., None],
            present=present,
            noise=(spread * later.inverse + daily) * present,
            lumps=2 * spread * np.maximum(0, 1 - 3 * spread) * later.inverse**3 * present,
            error=(spread * earlier.typical_inverse + daily) / earlier.divisor * shared,
            seen_noise=np.maximum(seen, earlier.spread * earlier.typical_inverse) * shared,
            reference=earlier.mean,
        )

    def of_case(self, case: int) -> "Shift":
        one = slice(case, case + 1)
        by_check = (a[:, one] for a in (self.residuals, self.present, self.noise, self.lumps))
        return Shift(*by_check, self.error[one], self.seen_noise[one], self.reference[one])  # type: ignore[call-arg, arg-type]

    def of_all(self, earlier: CheckWindow) -> "Shift":
        """As one case: the mean over cases, in which a small common move adds up."""
        cases = np.maximum(self.present.sum(1, keepdims=True), 1)
        noise = self.noise.sum(1, keepdims=True) / cases**2
        # Cases may vary together, which no one case shows.
        together = earlier.residuals.sum(1) / np.maximum(earlier.present.sum(1), 1)[:, None]
        seen = _squared(together).sum(keepdims=True) / max(1, len(together) - 1)
        error = self.error.sum(keepdims=True) / max(1, self.cases) ** 2
        return Shift(
            residuals=self.residuals.sum(1, keepdims=True) / cases[..., None],
            present=np.asarray(self.present.any(1, keepdims=True)),
            noise=np.maximum(noise, seen),
            lumps=self.lumps.sum(1, keepdims=True) / cases**4,
            error=np.maximum(error, seen / len(together)),
            seen_noise=seen,
            reference=self.reference.mean(0, keepdims=True),
        )

    @cached_property
    def cases(self) -> int:
        return int(self.present.any(0).sum())

    @cached_property
    def _checks(self) -> Floats:
        checks: Floats = np.maximum(self.present.sum(0), 1)
        return checks

    @cached_property
    def move(self) -> Floats:
        """The checks' mean, less the reference."""
        move: Floats = self.residuals.sum(0) / self._checks[:, None]
        return move

    @cached_property
    def distance(self) -> Floats:
        return _squared(self.move)

    @cached_property
    def expected(self) -> Floats:
        """The `distance` that no change would give."""
        expected: Floats = self.noise.sum(0) / self._checks**2 + self.error
        return expected

    @cached_property
    def size(self) -> Floats:
        """The distance without its noise. Of several checks, only what they share counts."""
        if len(self.residuals) == 1:
            return self.distance - self.expected
        checks = self._checks
        shared = self.distance * checks**2 - _squared(self.residuals).sum(0)
        size: Floats = (shared / np.maximum(checks * (checks - 1), 1) - self.error) * (checks > 1)
        return size

    @cached_property
    def _variance(self) -> Floats:
        variance: Floats = 2 * self.expected**2 + self.lumps.sum(0) / self._checks**4
        return variance

    @cached_property
    def p_value(self) -> float:
        return float(_tail(self.distance.sum(), self.expected.sum(), self._variance.sum()))

    @cached_property
    def case_p_values(self) -> Floats:
        return _tail(self.distance, self.expected, self._variance)

    def size_needed(self, p_value: float) -> float:
        """The summed size that would reach this p-value half of the time."""
        expected = self.expected.sum()
        freedom = 2 * expected**2 / self._variance.sum()
        return float(expected * (chdtri(freedom, p_value) / freedom - 1))

    def along_the_others(self) -> Floats:
        """For each check, how much of the other checks' mean move it has made."""
        others = self.residuals.sum(0) - self.residuals
        others = others / np.maximum(self.present.sum(0) - self.present, 1)[..., None]
        return share_of_move(self.residuals, others, self.present)


def share_of_move(residuals: Floats, move: Floats, present: NDArray[np.bool_]) -> Floats:
    """For each check: 0 at the reference, and 1 at the end of `move`."""
    whole = (_squared(move) * present).sum(1)
    share: Floats = ((residuals * move).sum(2) * present).sum(1) / np.maximum(whole, _TINY)
    return share


def _squared(vectors: Floats) -> Floats:
    squared: Floats = np.einsum("...k,...k->...", vectors, vectors)
    return squared


def _tail(value: Floats, mean: Floats, variance: Floats) -> Floats:
    """By the scaled chi-squared distribution of that mean and variance (Satterthwaite)."""
    mean, variance = np.maximum(mean, _TINY), np.maximum(variance, 2 * _TINY**2)
    tail: Floats = chdtrc(2 * mean**2 / variance, 2 * mean * value / variance)
    return tail
