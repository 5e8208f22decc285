"""What is counted of one case. A run's metrics, fields and gates all follow from these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from driftlab.stats.counting.doubts import Doubt
from driftlab.stats.counting.metric_names import MetricNames
from driftlab.stats.counting.sequential import Observation

Metrics = dict[str, float | None]


class FieldShares(NamedTuple):
    """One field of one case. The first three are shares of its pairs, and the next of replies."""

    agreement: float | None  # None if no reply has the field, or the case has no pair
    undecided: float = 0.0
    reordered: float = 0.0  # the pairs that differ only in the order of a list's items
    accuracy: float | None = None
    accuracy_undecided: float = 0.0
    is_argument: bool = False


@dataclass(frozen=True)
class CaseScore:
    id: str
    names: MetricNames
    metrics: Metrics
    # For each metric that takes an interval: the independent observations behind it.
    sizes: dict[str, int]
    replies: int
    unmeasurable: Doubt | None = None
    sampled: tuple[str, ...] = ()  # metrics estimated from a seeded sample of pairs
    observed: Mapping[str, Sequence[Observation]] | None = None  # under a stopping rule, by metric
    best_pass_hats: Mapping[str, float] | None = None  # were every undecided reply correct
    fields: Mapping[str, FieldShares] = field(default_factory=dict)  # by path
    flipped: bool | None = None  # None if that is undecided
    scores: Sequence[float] | None = None  # the readable ones, if the run has a numeric score
