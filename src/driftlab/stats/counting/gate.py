"""Gates: has a run demonstrated a rate, given how few replies it has?"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from driftlab.core.phrases import percent
from driftlab.core.records import Trial
from driftlab.stats.counting.intervals import (
    Interval,
    clopper_pearson,
    effective_size,
    independent_pairs,
)
from driftlab.stats.counting.metric_names import undecided_share
from driftlab.stats.counting.metrics import CaseScore, Metrics
from driftlab.stats.counting.pass_hat import PASS_HATS
from driftlab.stats.counting.rates import ACCURACY
from driftlab.stats.counting.segment_members import Labels
from driftlab.stats.counting.segments import Segment
from driftlab.stats.counting.sequential import betting_interval
from driftlab.stats.counting.summary_types import Comparison, Gate, GateCheck, GateVerdict
from driftlab.stats.counting.upper_limits import upper_limit_checks

_MOST = 100_000  # repeats or cases that are ever advised
_CASES_NAMED = 20


def evaluate_gate(
    settings: Mapping[str, Any],
    metrics: Metrics,
    scores: Sequence[CaseScore],
    doubt: str | None,
    segments: Sequence[Segment] = (),
    comparison: Comparison | None = None,
    trials: Sequence[Trial] = (),
) -> Gate | None:
    """None if no gate is set. A `doubt` about the run's evidence keeps every check from passing."""
    minimums = {
        name: minimum
        for name in (*scores[0].names.gated, *PASS_HATS)
        if (minimum := settings.get(f"min_{name}")) is not None
    }
    checks = []
    for labels, own, counted, made in (Segment({}, list(scores), metrics, trials), *segments):
        found = [
            _check(name, None, minimum, counted, own, doubt or _find_gap(name, own))
            for name, minimum in minimums.items()
        ]
        found += upper_limit_checks(settings, made, comparison, doubt)
        checks += in_segment(labels, found) if labels else found
    if (minimum := settings.get("min_case_agreement")) is not None:
        checks += [_check("agreement", s.id, minimum, s.metrics, [s], doubt) for s in scores]
    return gate_of(checks)


def in_segment(labels: Labels, checks: Iterable[GateCheck]) -> list[GateCheck]:
    return [{**check, "segment": labels} for check in checks]


def gate_of(checks: list[GateCheck]) -> Gate | None:
    verdicts = {check["verdict"] for check in checks}
    order: tuple[GateVerdict, ...] = ("fail", "inconclusive", "pass")
    return next((Gate(verdict=v, checks=checks) for v in order if v in verdicts), None)


def _find_gap(name: str, scores: Sequence[CaseScore]) -> str | None:
    """Why the metric of the whole run does not speak for every case, if it does not."""
    rate = ACCURACY if name in PASS_HATS else scores[0].names.rate(name)
    for score in scores:
        if score.metrics.get(name) is None:
            return f"case {score.id} has no {name}"
        if rate and rate.expects and score.sizes[rate.metric] < score.replies:
            return f"some replies to case {score.id} have no {rate.metric}"
    return None


def _gated_interval(name: str, metrics: Metrics) -> tuple[float | None, float | None]:
    """The one for cases like these, where the metric has such."""
    interval = f"{name}_cases" if f"{name}_cases_low" in metrics else name
    return metrics.get(f"{interval}_low"), metrics.get(f"{interval}_high")


def _check(
    name: str,
    case_id: str | None,
    minimum: float,
    metrics: Metrics,
    scores: Sequence[CaseScore],
    doubt: str | None,
) -> GateCheck:
    of_replies = ACCURACY if name in PASS_HATS else scores[0].names.rate(name)
    by_case = bool(of_replies and of_replies.across_cases)
    undecided = undecided_share(metrics, of_replies.metric if of_replies else name)
    value, (low, high) = metrics.get(name), _gated_interval(name, metrics)
    rates = sorted((rate, s.id) for s in scores if (rate := s.metrics.get(name)) is not None)

    def result(verdict: GateVerdict, reason: str, repeats: int | None = None) -> GateCheck:
        return GateCheck(
            metric=name,
            case_id=case_id,
            minimum=minimum,
            value=value,
            low=low,
            high=high,
            verdict=verdict,
            reason=reason,
            repeats_needed=repeats,
            cases=[id_ for rate, id_ in rates[:_CASES_NAMED] if rate < minimum],
        )

    if value is None or low is None or high is None:
        return result("inconclusive", f"{name} is undefined, and a missing number passes no gate")
    scope = " for cases like these" if by_case else ""
    found = f"{name} is {value:.3f} (95% interval{scope} {low:.3f} to {high:.3f})"
    if undecided:
        found += f", with {percent(undecided)} of {'replies' if of_replies else 'pairs'} undecided"
    if high < minimum:
        return result("fail", f"{found}, below {minimum:g}")
    if doubt:
        return result("inconclusive", f"{found}, but {doubt}")
    if low >= minimum:
        return result("pass", f"{found}, which shows at least {minimum:g}")
    size = float if by_case else _size_for_repeats(name, scores)
    interval = betting_interval if scores[0].observed else clopper_pearson
    needed = _fewest(value, min(1.0, value + undecided), minimum, size, interval)
    if needed is None and undecided:
        advice = "more repeats would not settle it while so much is undecided"
    elif needed is None:
        unit = "cases" if by_case else "repeats"
        advice = f"no number of {unit} up to {_MOST:,} would settle it at this rate"
    else:
        enough = f"{needed:,} cases" if by_case else f"repeats={needed}"
        advice = f"{enough} would settle it if this rate holds"
    reason = f"{found}, which does not show {minimum:g}; {advice}"
    return result("inconclusive", reason, None if by_case else needed)


def _size_for_repeats(name: str, scores: Sequence[CaseScore]) -> Callable[[int], float]:
    if name in scores[0].names.levels.values():
        return lambda repeats: len(scores) * independent_pairs(repeats)
    # The cases, counted down where only some replies are checked, as only some cite.
    cases = effective_size([score.sizes[name] / score.replies for score in scores])
    return lambda repeats: cases * repeats


def _fewest(
    rate: float,
    at_best: float,
    minimum: float,
    size: Callable[[int], float],
    interval: Callable[[float, float], Interval],
) -> int | None:
    """The fewest whose interval would clear `minimum`, either way, if `rate` holds."""

    def settles(count: int) -> bool:
        return (
            interval(rate, size(count)).low >= minimum
            or interval(at_best, size(count)).high < minimum
        )

    choices = range(2, _MOST + 1)
    found = bisect_left(choices, True, key=settles)
    return choices[found] if found < len(choices) else None
