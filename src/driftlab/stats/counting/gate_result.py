"""The result of one gate check, as values."""

from collections.abc import Sequence
from typing import NamedTuple

from driftlab.stats.counting.doubts import Doubt
from driftlab.stats.counting.segment_members import Labels
from driftlab.stats.counting.summary_types import AccuracyChange, GateVerdict

CASES_LISTED = 20


class GateResult(NamedTuple):
    metric: str
    verdict: GateVerdict
    value: float | None
    low: float | None
    high: float | None
    doubt: Doubt | None
    minimum: float | None = None
    maximum: float | None = None
    case_id: str | None = None
    field: str | None = None  # its path
    form: str | None = None  # the label of a perturbed form
    segment: Labels | None = None
    cases: Sequence[str] = ()  # those below the minimum, or that regressed, worst first
    undecided: float = 0.0  # a share of replies if `of_replies`, and otherwise of pairs
    of_replies: bool = False
    across_cases: bool = False  # the interval treats the case as the unit
    needed: int | None = None  # the repeats that would settle it, or the cases if `across_cases`
    accuracy: AccuracyChange | None = None
    corrected: bool = False  # by people's labels
    labels_needed: int | None = None
