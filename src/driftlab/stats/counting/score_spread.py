"""The mean of a numeric score, and its spread within and between cases.

The case is the unit of every interval. A score has no known bounds, and a few cases may hold all of
the spread, so each interval allows for one more case that was not seen. docs/methods.md has the
method and its coverage.
"""

from collections.abc import Sequence
from math import fsum, sqrt
from statistics import fmean

from driftlab.core.records import CaseResult
from driftlab.stats.counting.case_score import CaseScore, Metrics
from driftlab.stats.counting.intervals import TAIL, Interval

_NAMES = ("score_mean", "score_sd", "score_sd_between", "score_icc")


def readable_scores(result: CaseResult) -> list[float]:
    return [v.score for v, count in result.ranked if v.score is not None for _ in range(count)]


def case_score_metrics(scores: Sequence[float], replies: int) -> Metrics:
    return {
        "score_mean": fmean(scores) if scores else None,
        "score_sd": sqrt(_variance(scores)) if len(scores) > 1 else None,
        "score_min": min(scores, default=None),
        "score_max": max(scores, default=None),
        "score_unreadable": replies - len(scores),
    }


def score_metrics(cases: Sequence[CaseScore]) -> Metrics:
    """Return the run's score metrics, each with its interval."""
    metrics: Metrics = {name + end: None for name in _NAMES for end in ("", "_low", "_high")}
    metrics["score_unreadable"] = sum(case.replies - len(case.scores or ()) for case in cases)
    if not (scored := [case.scores for case in cases if case.scores]):
        return metrics

    def report(name: str, value: float, interval: Interval, *, root: bool = False) -> None:
        for end, number in zip(("", "_low", "_high"), (value, *interval), strict=True):
            metrics[name + end] = sqrt(number) if root else number

    means, extent = list(map(fmean, scored)), score_range(scored)
    width, mean = extent.high - extent.low, fmean(means)
    report("score_mean", mean, mean_interval(means, extent))
    if not (repeated := [scores for scores in scored if len(scores) > 1]):
        return metrics
    variances = list(map(_variance, repeated))
    # If no case varies, the unseen one is a coin flip between the lowest and the highest score. The
    # more cases vary, the more they say of how far one can. A few scores that lie close together
    # say little of the scale, so their size stands in for it.
    scale = max(width, max(map(abs, extent)) / len(scored))
    unseen = (scale / 2 / (1 + sum(map(bool, variances)))) ** 2
    within, within_ends = fmean(variances), _variance_interval(variances, unseen)
    report("score_sd", within, within_ends, root=True)
    if len(means) < 2:
        return metrics
    # The cases' means would differ by this much even if their true means were equal.
    noise = fmean((_variance(s) if len(s) > 1 else within) / len(s) for s in scored)
    are_equal = min(means) == max(means)
    squares = [0.0 if are_equal else (m - mean) ** 2 * len(means) / (len(means) - 1) for m in means]
    low, high = _variance_interval(squares, width**2)
    between, *ends = (max(0.0, value - noise) for value in (fmean(squares), low, high))
    report("score_sd_between", between, Interval(*ends), root=True)
    if within or between:
        least = ends[0] / (ends[0] + within_ends.high) if ends[0] else 0.0
        most = ends[1] / (ends[1] + within_ends.low) if ends[1] else 0.0
        report("score_icc", between / (between + within), Interval(least, most))
    return metrics


def within_case_sd(scored: Sequence[Sequence[float]]) -> float | None:
    variances = [_variance(scores) for scores in scored if len(scores) > 1]
    return sqrt(fmean(variances)) if variances else None


def straddling_cases(cases: Sequence[CaseScore], thresholds: Sequence[float]) -> list[str]:
    """Return the ids of the cases with scores on both sides of a threshold, the widest first."""
    ranges = [(min(case.scores), max(case.scores), case.id) for case in cases if case.scores]
    found = [
        (low - high, id_) for low, high, id_ in ranges if any(low < t <= high for t in thresholds)
    ]
    return [case_id for _, case_id in sorted(found)]


def score_range(scored: Sequence[Sequence[float]]) -> Interval:
    """Return the lowest and highest score. If all are equal, their size stands in for a scale."""
    low, high = min(map(min, scored)), max(map(max, scored))
    margin = max(1.0, abs(low)) if low == high else 0.0
    return Interval(low - margin, high + margin)


def mean_interval(values: Sequence[float], extremes: Interval) -> Interval:
    """Return Student's interval. Each end counts one more value, at that one of the `extremes`."""
    from scipy.special import stdtrit

    def end(extreme: float, tail: float) -> float:
        padded = [*values, extreme]
        error = sqrt(_variance(padded) / len(padded))
        return fmean(padded) + float(stdtrit(len(values), tail)) * error

    return Interval(end(extremes.low, TAIL), end(extremes.high, 1 - TAIL))


def _variance_interval(terms: Sequence[float], unseen: float) -> Interval:
    """Return Fay and Feuer's gamma interval for the mean of some terms, many of which may be 0.

    The upper end counts one more term: `unseen`, or the largest of the others if that is larger.
    """
    from scipy.special import gammaincinv

    def quantile(counted: Sequence[float], tail: float) -> float:
        if not (squares := fsum(term**2 for term in counted)):
            return 0.0
        total = fsum(counted)
        return float(gammaincinv(total**2 / squares, tail)) * squares / total / len(terms)

    return Interval(quantile(terms, TAIL), quantile([*terms, max(unseen, *terms)], 1 - TAIL))


def _variance(values: Sequence[float]) -> float:
    """Return the sample variance, which is exactly 0 for equal values."""
    if min(values) == max(values):
        return 0.0
    mean = fmean(values)
    return fsum((value - mean) ** 2 for value in values) / (len(values) - 1)
