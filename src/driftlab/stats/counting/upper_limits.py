"""Gates with a maximum: latency, a drop in accuracy, a score's spread, and cases that flip."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from driftlab.core.records import Trial
from driftlab.stats.counting.case_score import CaseScore, Metrics
from driftlab.stats.counting.doubts import Doubt
from driftlab.stats.counting.flips import flipped_cases
from driftlab.stats.counting.gate_result import CASES_LISTED, GateResult
from driftlab.stats.counting.metrics import latencies
from driftlab.stats.counting.paired_change import paired_change
from driftlab.stats.counting.summary_types import Comparison, GateCheck, GateVerdict

ACCURACY_DROP, LATENCY = "accuracy_drop", "latency_p95_ms"
SCORE_SD, FLIPPING_CASES = "score_sd", "flipping_cases"


def upper_limit_checks(
    settings: Mapping[str, Any],
    trials: Sequence[Trial],
    comparison: Comparison | None,
    doubt: Doubt | None,
) -> Iterator[GateResult]:
    """Yield the checks that `settings` asks for, on the run or segment with these trials."""
    if (maximum := settings.get(f"max_{ACCURACY_DROP}")) is not None:
        case_ids = list(dict.fromkeys(trial.case_id for trial in trials))
        yield _accuracy_drop(maximum, case_ids, comparison, doubt)
    if (maximum := settings.get(f"max_{LATENCY}")) is not None:
        latency = latencies(trials)[LATENCY]
        waits = (a.duration_ms for t in trials for e in t.exchanges for a in e.attempts[:-1])
        if 20 * (slow := sum(wait > maximum for wait in waits)) > len(trials):
            doubt = doubt or Doubt("slow_attempts", number=slow)
        yield limit_check(LATENCY, maximum, (latency, latency, latency), doubt)


def score_sd_check(
    maximum: float, metrics: Metrics, scores: Sequence[CaseScore], doubt: Doubt | None
) -> GateResult:
    spreads = [(score.metrics.get(SCORE_SD), score.id) for score in scores]
    if lacking := [case_id for spread, case_id in spreads if spread is None]:
        doubt = doubt or Doubt("case_lacks_metric", SCORE_SD, names=lacking)
    values = [metrics.get(SCORE_SD + end) for end in ("", "_low", "_high")]
    above = sorted((-spread, case_id) for spread, case_id in spreads if spread and spread > maximum)
    return limit_check(SCORE_SD, maximum, values, doubt)._replace(
        cases=[case_id for _, case_id in above[:CASES_LISTED]], across_cases=True
    )


def flipping_check(maximum: int, scores: Sequence[CaseScore], doubt: Doubt | None) -> GateResult:
    """The count is exact, so its upper end only adds the cases that are undecided."""
    flipped, undecided = flipped_cases(scores), sum(score.flipped is None for score in scores)
    counts = len(flipped), len(flipped), len(flipped) + undecided
    return limit_check(FLIPPING_CASES, maximum, counts, doubt)._replace(
        cases=flipped[:CASES_LISTED]
    )


def gates_accuracy_drop(checks: Sequence[GateCheck]) -> bool:
    return any(check["metric"] == ACCURACY_DROP for check in checks)


def expects_a_difference(checks: Sequence[GateCheck], comparison: Comparison | None) -> bool:
    """Whether the gate judges by accuracy, so that other replies are no failure.

    Accuracy says nothing of what an agent wrote, so other writes are never expected.
    """
    return gates_accuracy_drop(checks) and not (comparison and comparison.get("other_writes"))


def _accuracy_drop(
    maximum: float, case_ids: Sequence[str], comparison: Comparison | None, doubt: Doubt | None
) -> GateResult:
    rates = comparison["switch"]["case_accuracy"] if comparison else {}
    change = paired_change({id_: rates[id_] for id_ in case_ids if id_ in rates})
    if not (comparison and change):
        return limit_check(ACCURACY_DROP, maximum, (None, None, None), doubt)
    shared = set(case_ids) - set(comparison["only_in_candidate"])
    unmarked = [id_ for id_ in case_ids if id_ in shared and id_ not in rates]
    if not doubt and (stated := comparison["doubt"]):
        doubt = Doubt("quoted", stated)
    if not doubt and unmarked:
        doubt = Doubt("unmarked_case", unmarked[0])
    drop = 0.0 - change["difference"], 0.0 - change["high"], 0.0 - change["low"]
    if at_best := comparison["switch"].get("case_accuracy_at_best"):
        # A pass must hold with every undecided reply against the candidate, and a fail for it.
        both = {i: (rates[i], at_best.get(i, rates[i])) for i in case_ids if i in rates}
        least = paired_change({i: (worst[0], best[1]) for i, (worst, best) in both.items()})
        most_lost = paired_change({i: (best[0], worst[1]) for i, (worst, best) in both.items()})
        assert least and most_lost
        drop = drop[0], 0.0 - least["high"], 0.0 - most_lost["low"]
    check = limit_check(ACCURACY_DROP, maximum, drop, doubt)
    return check._replace(cases=change["regressed"][:CASES_LISTED], accuracy=change)


def limit_check(
    name: str, maximum: float, values: Sequence[float | None], doubt: Doubt | None
) -> GateResult:
    """Decide a check with a maximum, given the value and the two ends of its interval."""
    value, low, high = values
    verdict: GateVerdict = "inconclusive"
    if low is not None and low > maximum:
        verdict = "fail"
    elif high is not None and high <= maximum and not doubt:
        verdict = "pass"
    return GateResult(name, verdict, value, low, high, doubt, maximum=maximum)
