"""Decides whether a run has shown each gated rate at 95% confidence, and the run's verdict."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from driftlab.core.records import Run, Trial
from driftlab.stats.counting.doubts import Doubt, is_single, unanswered, why_unmeasurable
from driftlab.stats.counting.gate_result import CASES_LISTED, GateResult
from driftlab.stats.counting.intervals import (
    Interval,
    clopper_pearson,
    effective_size,
    independent_pairs,
)
from driftlab.stats.counting.metric_names import metric_names, undecided_share
from driftlab.stats.counting.metrics import CaseScore, Metrics
from driftlab.stats.counting.pass_hat import PASS_HATS
from driftlab.stats.counting.rates import ACCURACY
from driftlab.stats.counting.segments import Segment
from driftlab.stats.counting.sequential import betting_interval
from driftlab.stats.counting.summary_types import Comparison, Gate
from driftlab.stats.counting.upper_limits import expects_a_difference, upper_limit_checks
from driftlab.stats.counting.verdicts import worst_verdict

MOST_ADVISED = 100_000  # repeats or cases


def evaluate_gate(
    settings: Mapping[str, Any],
    metrics: Metrics,
    scores: Sequence[CaseScore],
    doubt: Doubt | None,
    segments: Sequence[Segment] = (),
    comparison: Comparison | None = None,
    trials: Sequence[Trial] = (),
) -> list[GateResult]:
    """Return the result of each check that `settings` asks for. With a `doubt`, none passes."""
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
        checks += [check._replace(segment=labels or None) for check in found]
    if (minimum := settings.get("min_case_agreement")) is not None:
        checks += [_check("agreement", s.id, minimum, s.metrics, [s], doubt) for s in scores]
    return checks


def _find_gap(name: str, scores: Sequence[CaseScore]) -> Doubt | None:
    """Return a doubt if the run's metric leaves out a case, or some of a case's replies."""
    rate = ACCURACY if name in PASS_HATS else scores[0].names.rate(name)
    for score in scores:
        if score.metrics.get(name) is None:
            return Doubt("case_lacks_metric", name, names=[score.id])
        if rate and rate.expects and score.sizes[rate.metric] < score.replies:
            return Doubt("replies_lack_metric", rate.metric, names=[score.id])
    return None


def _gated_interval(name: str, metrics: Metrics) -> tuple[float | None, float | None]:
    """Return the interval across cases if the metric has one, and otherwise its ordinary one."""
    interval = f"{name}_cases" if f"{name}_cases_low" in metrics else name
    return metrics.get(f"{interval}_low"), metrics.get(f"{interval}_high")


def _check(
    name: str,
    case_id: str | None,
    minimum: float,
    metrics: Metrics,
    scores: Sequence[CaseScore],
    doubt: Doubt | None,
) -> GateResult:
    of_replies = ACCURACY if name in PASS_HATS else scores[0].names.rate(name)
    by_case = bool(of_replies and of_replies.across_cases)
    undecided = undecided_share(metrics, of_replies.metric if of_replies else name)
    value, (low, high) = metrics.get(name), _gated_interval(name, metrics)
    rates = sorted((rate, s.id) for s in scores if (rate := s.metrics.get(name)) is not None)
    check = GateResult(name, "inconclusive", value, low, high, doubt, minimum)._replace(
        case_id=case_id,
        cases=[id_ for rate, id_ in rates[:CASES_LISTED] if rate < minimum],
        undecided=undecided,
        of_replies=bool(of_replies),
        across_cases=by_case,
    )
    if value is None or low is None or high is None:
        return check
    if high < minimum:
        return check._replace(verdict="fail")
    if doubt:
        return check
    if low >= minimum:
        return check._replace(verdict="pass")
    size = float if by_case else _size_for_repeats(name, scores)
    interval = betting_interval if scores[0].observed else clopper_pearson
    return check._replace(
        needed=_size_needed_to_settle(value, min(1.0, value + undecided), minimum, size, interval)
    )


def _size_for_repeats(name: str, scores: Sequence[CaseScore]) -> Callable[[int], float]:
    if name in scores[0].names.levels.values():
        return lambda repeats: len(scores) * independent_pairs(repeats)
    # The cases, counted down where only some replies are checked, as only some cite.
    cases = effective_size([score.sizes[name] / score.replies for score in scores])
    return lambda repeats: cases * repeats


def _size_needed_to_settle(
    rate: float,
    at_best: float,
    minimum: float,
    size: Callable[[int], float],
    interval: Callable[[float, float], Interval],
) -> int | None:
    """Return the fewest repeats or cases that would pass or fail the gate, if `rate` holds."""

    def settles(count: int) -> bool:
        return (
            interval(rate, size(count)).low >= minimum
            or interval(at_best, size(count)).high < minimum
        )

    choices = range(2, MOST_ADVISED + 1)
    found = bisect_left(choices, True, key=settles)
    return choices[found] if found < len(choices) else None


def run_verdict(
    run: Run, metrics: Metrics, replayed: bool, gate: Gate | None, comparison: Comparison | None
) -> str:
    """Return the most favourable verdict that the run's numbers allow."""
    levels = metric_names(run.info).levels.values()
    # One reply a case is enough where only its rates and its baseline were asked about.
    of_pairs = any(c["metric"] in levels for c in gate["checks"]) if gate else not comparison
    unmeasurable = (why_unmeasurable(r) and (of_pairs or not is_single(r)) for r in run.cases)
    verdicts = ["no_drift_observed" if metrics["agreement"] == 1 else "drift"]
    verdicts += ["possibly_cached"] if replayed else []
    verdicts += ["not_measurable"] if any(unmeasurable) else []
    verdicts += ["incomplete"] if unanswered(run) else []
    return worst_verdict(verdicts + deciding_verdicts(gate, comparison))


def deciding_verdicts(gate: Gate | None, comparison: Comparison | None) -> list[str]:
    """Return the gate's verdict, and the comparison's unless the gate expects other replies."""
    expected = gate and expects_a_difference(gate["checks"], comparison)
    return [part["verdict"] for part in (gate, None if expected else comparison) if part]
