"""Gates: has a run demonstrated a rate, given how few replies it has?"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from driftlab.analysis.intervals import clopper_pearson, effective_size, independent_pairs
from driftlab.analysis.metrics import PAIR_RATES, CaseScore, Metrics

GateVerdict = Literal["pass", "fail", "inconclusive"]

_RUN_GATES = ("agreement", "answer_agreement", "schema_valid_rate", "citation_accuracy")
_MOST_REPEATS = 100_000


@dataclass(frozen=True)
class GateCheck:
    metric: str
    case_id: str | None  # None for the whole run
    minimum: float
    value: float | None
    low: float | None
    high: float | None
    verdict: GateVerdict
    reason: str
    repeats_needed: int | None = None


@dataclass(frozen=True)
class Gate:
    verdict: GateVerdict
    checks: tuple[GateCheck, ...]


def evaluate_gate(
    minimums: Mapping[str, float | None],
    metrics: Metrics,
    scores: Sequence[CaseScore],
    doubt: str | None,
) -> Gate | None:
    """None if no gate is set. A `doubt` about the run's evidence keeps every check from passing."""
    checks = []
    for name in _RUN_GATES:
        if (minimum := minimums.get(f"min_{name}")) is not None:
            lacking = [score.id for score in scores if score.metrics[name] is None]
            gap = f"case {lacking[0]} has no {name}" if lacking else None
            cases = _weight(name, [score for score in scores if name in score.sizes])
            checks.append(_check(name, None, minimum, metrics, cases, doubt or gap))
    if (minimum := minimums.get("min_case_agreement")) is not None:
        checks += [_check("agreement", s.id, minimum, s.metrics, 1, doubt) for s in scores]
    verdicts = {check.verdict for check in checks}
    order: tuple[GateVerdict, ...] = ("fail", "inconclusive", "pass")
    return next((Gate(verdict, tuple(checks)) for verdict in order if verdict in verdicts), None)


def repeats_needed(metric: str, rate: float, minimum: float, cases: float) -> int | None:
    """The fewest repeats whose interval would clear `minimum`, either way, if `rate` holds."""

    def settles(repeats: int) -> bool:
        size = independent_pairs(repeats) if metric in PAIR_RATES else repeats
        low, high = clopper_pearson(rate, cases * size)
        return low >= minimum or high < minimum

    choices = range(2, _MOST_REPEATS + 1)
    found = bisect_left(choices, True, key=settles)
    return choices[found] if found < len(choices) else None


def _weight(name: str, scores: Sequence[CaseScore]) -> float:
    """The cases, counted down where only some replies are checked, as only some cite."""
    if name in PAIR_RATES or not scores:
        return len(scores)
    return effective_size([score.sizes[name] / score.replies for score in scores])


def _check(
    name: str,
    case_id: str | None,
    minimum: float,
    metrics: Metrics,
    cases: float,
    doubt: str | None,
) -> GateCheck:
    value, low, high = (metrics[name + end] for end in ("", "_low", "_high"))

    def result(verdict: GateVerdict, reason: str, repeats: int | None = None) -> GateCheck:
        return GateCheck(name, case_id, minimum, value, low, high, verdict, reason, repeats)

    if value is None or low is None or high is None:
        return result("inconclusive", f"{name} is undefined, and a missing number passes no gate")
    found = f"{name} is {value:.3f} (95% interval {low:.3f} to {high:.3f})"
    if high < minimum:
        return result("fail", f"{found}, below {minimum:g}")
    if doubt:
        return result("inconclusive", f"{found}, but {doubt}")
    if low >= minimum:
        return result("pass", f"{found}, which shows at least {minimum:g}")
    repeats = repeats_needed(name, value, minimum, cases)
    if repeats is None:
        advice = f"no number of repeats up to {_MOST_REPEATS:,} would settle it at this rate"
    else:
        advice = f"repeats={repeats} would settle it if this rate holds"
    return result("inconclusive", f"{found}, which does not show {minimum:g}; {advice}", repeats)
