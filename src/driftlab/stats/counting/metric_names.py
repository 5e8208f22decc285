"""Which levels and rates a run has, the user's among them, and the names of their metrics."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from driftlab.core.names import level_metric
from driftlab.core.records import RunInfo
from driftlab.stats.counting.rates import RATES, Rate, check_rate

# From the coarsest to the finest.
BUILT_IN_LEVELS = ("decision", "meaning", "answer", "path", "action", "output")
_NEVER_UNDECIDED = ("path", "action", "output")


class MetricNames(NamedTuple):
    """The metrics that have an interval and a gate."""

    levels: Mapping[str, str]  # each level's metric, by the level's name, with `agreement` first
    rates: tuple[Rate, ...]

    @property
    def gated(self) -> tuple[str, ...]:
        return (*self.levels.values(), *(rate.metric for rate in self.rates))

    @property
    def may_be_undecided(self) -> list[str]:
        levels = [metric for name, metric in self.levels.items() if name not in _NEVER_UNDECIDED]
        return levels + [rate.metric for rate in self.rates if rate.is_undecided]

    def rate(self, metric: str) -> Rate | None:
        return next((rate for rate in self.rates if rate.metric == metric), None)


def metric_names(info: RunInfo) -> MetricNames:
    return names_with(tuple(info.levels), tuple(info.checks))


@lru_cache(maxsize=32)
def names_with(levels: tuple[str, ...] = (), checks: tuple[str, ...] = ()) -> MetricNames:
    """The built-in names and these. A check named `correct` is counted as `accuracy`."""
    names = dict.fromkeys((*reversed(BUILT_IN_LEVELS), *levels))
    own = (check_rate(name) for name in checks if name != "correct")
    return MetricNames({name: level_metric(name) for name in names}, (*RATES, *own))


def names_in(metrics: Mapping[str, object]) -> MetricNames:
    """The names that a summary's metrics show, for a view that has no run."""
    stems = [name.removesuffix("_undecided") for name in metrics if name.endswith("_undecided")]
    levels = tuple(stem for stem in stems if f"{stem}_agreement" in metrics)
    return names_with(levels, tuple(stem for stem in stems if f"{stem}_rate" in metrics))


def undecided_metric(metric: str) -> str:
    """Such as `answer_undecided`, for `answer_agreement`."""
    stem = metric.removesuffix("_agreement" if metric.endswith("_agreement") else "_rate")
    return f"{stem}_undecided"


def undecided_share(metrics: Mapping[str, float | None], metric: str) -> float:
    return metrics.get(undecided_metric(metric)) or 0.0
