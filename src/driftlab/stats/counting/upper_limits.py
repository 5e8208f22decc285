"""The gates that set a most: the accuracy lost against the baseline, and latency."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from driftlab.core.records import Trial
from driftlab.stats.counting.metrics import latencies
from driftlab.stats.counting.paired_change import paired_change
from driftlab.stats.counting.summary_types import Comparison, GateCheck, GateVerdict

ACCURACY_DROP, LATENCY = "accuracy_drop", "latency_p95_ms"
_CASES_NAMED = 20


def upper_limit_checks(
    settings: Mapping[str, Any],
    trials: Sequence[Trial],
    comparison: Comparison | None,
    doubt: str | None,
) -> Iterator[GateCheck]:
    """Of the run or segment that has these trials."""
    if (most := settings.get(f"max_{ACCURACY_DROP}")) is not None:
        case_ids = list(dict.fromkeys(trial.case_id for trial in trials))
        yield _accuracy_drop(most, case_ids, comparison, doubt)
    if (most := settings.get(f"max_{LATENCY}")) is not None:
        latency = latencies(trials)[LATENCY]
        found = f"{LATENCY} is {latency:,.0f}" if latency is not None else ""
        waits = (a.duration_ms for t in trials for e in t.exchanges for a in e.attempts[:-1])
        if 20 * (slow := sum(wait > most for wait in waits)) > len(trials):
            doubt = doubt or f"{slow:,} attempts took longer than that, failed, and were made again"
        yield _check(LATENCY, most, (latency, latency, latency), found, doubt, "no reply was timed")


def gates_accuracy_drop(checks: Sequence[GateCheck]) -> bool:
    return any(check["metric"] == ACCURACY_DROP for check in checks)


def expects_a_difference(checks: Sequence[GateCheck], comparison: Comparison | None) -> bool:
    """Whether the gate judges by accuracy, so that other replies are no failure.

    Accuracy says nothing of what an agent wrote, so other writes are never expected.
    """
    return gates_accuracy_drop(checks) and not (comparison and comparison.get("other_writes"))


def _accuracy_drop(
    most: float, case_ids: Sequence[str], comparison: Comparison | None, doubt: str | None
) -> GateCheck:
    rates = comparison["switch"]["case_accuracy"] if comparison else {}
    change = paired_change({id_: rates[id_] for id_ in case_ids if id_ in rates})
    if not (comparison and change):
        why = "no case has every reply of both runs marked by one answer key"
        return _check(ACCURACY_DROP, most, (None, None, None), "", doubt, why)
    shared = set(case_ids) - set(comparison["only_in_candidate"])
    unmarked = [id_ for id_ in case_ids if id_ in shared and id_ not in rates]
    gap = unmarked and f"case {unmarked[0]} lacks a mark of right or wrong"
    drop = 0.0 - change["difference"], 0.0 - change["high"], 0.0 - change["low"]
    if at_best := comparison["switch"].get("case_accuracy_at_best"):
        # A pass must hold with every undecided reply against the candidate, and a fail for it.
        both = {i: (rates[i], at_best.get(i, rates[i])) for i in case_ids if i in rates}
        least = paired_change({i: (worst[0], best[1]) for i, (worst, best) in both.items()})
        most_lost = paired_change({i: (best[0], worst[1]) for i, (worst, best) in both.items()})
        assert least and most_lost
        drop = drop[0], 0.0 - least["high"], 0.0 - most_lost["low"]
    found = (
        f"accuracy went from {change['baseline']:.3f} to {change['candidate']:.3f}, a drop of "
        f"{drop[0]:.3f} (95% interval for cases like these {drop[1]:.3f} to {drop[2]:.3f})"
    )
    found += ", with some replies undecided" if at_best else ""
    check = _check(ACCURACY_DROP, most, drop, found, doubt or comparison["doubt"] or gap or None)
    check["cases"] = change["regressed"][:_CASES_NAMED]
    return check


def _check(
    name: str,
    most: float,
    values: tuple[float | None, float | None, float | None],
    found: str,
    doubt: str | None,
    why_null: str = "",
) -> GateCheck:
    value, low, high = values
    verdict: GateVerdict = "inconclusive"
    if low is None or high is None:
        reason = f"{name} is undefined, as {why_null}"
    elif low > most:
        verdict, reason = "fail", f"{found}, above {most:g}"
    elif doubt:
        reason = f"{found}, but {doubt}"
    elif high <= most:
        verdict, reason = "pass", f"{found}, which is at most {most:g}"
    else:
        reason = f"{found}, which does not show at most {most:g}; more cases would narrow it"
    return GateCheck(
        metric=name,
        case_id=None,
        minimum=None,
        maximum=most,
        value=value,
        low=low,
        high=high,
        verdict=verdict,
        reason=reason,
        repeats_needed=None,
        cases=[],
    )
