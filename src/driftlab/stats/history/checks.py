"""What a history keeps of each check, and whether the checks are enough to rule out a change."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from driftlab.answers.writes import unjudged_writes
from driftlab.core.records import Action, CaseResult, Run
from driftlab.stats.alerts import is_unusable
from driftlab.stats.counting.doubts import Doubt, mostly_cut, unanswered
from driftlab.stats.counting.replay import replayed_trials, shared_responses
from driftlab.stats.counting.review import REVIEWED_METRICS, corrected_metric
from driftlab.stats.counting.verdicts import allowed_by
from driftlab.stats.criteria import Criteria
from driftlab.stats.history.detection import CONFIRMING

SERVING = ("served_model", "fingerprint", "host")
_MOST_LACKING = 0.25  # of the cases, in the latest check


@dataclass(frozen=True)
class HistoryCheck:
    run_id: str
    time: datetime
    labels: Mapping[str, Any] = field(default_factory=dict)
    timed: bool = True  # if not, `time` is only when it was imported
    gap: Doubt | None = None  # why it holds no evidence
    verdict: str | None = None  # its own
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    sealed_metrics: Mapping[str, float | None] = field(default_factory=dict)  # with corrected rates
    serving: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    cases: frozenset[str] = frozenset()  # those with a reply
    blank: frozenset[str] = frozenset()  # those of them with nothing to compare in any reply
    unjudged: frozenset[tuple[str, Action]] = frozenset()  # writes with no output, by case
    user_checks: tuple[str, ...] = ()  # the names of the user's own checks of its replies
    failed: int = 0
    cut: bool = False
    alert: Doubt | None = None  # why an alert keeps it from an all-clear


def why_no_evidence(run: Run, previous: Run | None) -> Doubt | None:
    if 2 * (missing := unanswered(run)) > run.info.planned:
        return Doubt("mostly_unanswered", number=missing, total=run.info.planned)
    if replayed_trials(run):
        return Doubt("cached")
    return Doubt("repeats_previous") if previous and shared_responses(previous, run) else None


def evidence_in(run: Run, cases: Mapping[str, CaseResult], criteria: Criteria) -> dict[str, Any]:
    """The fields of a `HistoryCheck` that come from its trials."""

    def is_blank(result: CaseResult) -> bool:
        variants = result.variants.values()
        return (
            all(map(is_unusable, variants)) if criteria.change_level != "output" else not variants
        )

    allowed = criteria.allow_truncated or "truncated" in allowed_by(run)
    seen = {
        (reply.served_model, reply.fingerprint, reply.upstream or trial.exchange.endpoint)
        for trial in run.trials
        if (reply := trial.reply)
    }
    return {
        "serving": {
            name: tuple(sorted({value for values in seen if (value := values[place])}))
            for place, name in enumerate(SERVING)
        },
        "cases": frozenset(cases),
        "blank": frozenset(id_ for id_, result in cases.items() if is_blank(result)),
        "unjudged": frozenset(
            (result.case.id, write)
            for result in run.cases
            for write in unjudged_writes(result, run.info.reader)
        ),
        "user_checks": tuple(run.info.checks),
        "failed": unanswered(run),
        "cut": not allowed and mostly_cut(cases.values()),
        "alert": criteria.why_alerted(run),
    }


def evidence_doubts(checks: Sequence[HistoryCheck], criteria: Criteria) -> Iterator[Doubt]:
    """Yield what keeps these checks from showing that nothing has changed, the gravest first."""
    usable, latest = [check for check in checks if not check.gap], checks[-1]
    if latest.gap:
        yield latest.gap._replace(where="empty_latest_check")
        return
    if 2 * len(usable) < len(checks):
        yield Doubt("few_usable_checks", number=len(usable), total=len(checks))
    if len(usable) <= CONFIRMING:
        yield Doubt("too_few_checks", number=len(usable), total=CONFIRMING + 1)
    if 2 * len(latest.blank) > len(latest.cases):
        yield Doubt("latest_mostly_blank", criteria.change_level)
    for case_id, write in sorted(latest.unjudged - usable[0].unjudged):
        yield Doubt("unjudged_write", case_id, write=write, where="latest_check")
    if latest.alert:
        yield latest.alert._replace(where="latest_check")
    if latest.failed:
        yield Doubt("latest_incomplete", number=latest.failed)
    if latest.verdict in ("fail", "error"):
        yield Doubt("latest_failed_gate")
    for metric in REVIEWED_METRICS.values():
        yield from _moved_by_labels(usable, metric)
    if latest.cut:
        yield Doubt("mostly_truncated")
    if not criteria.allow_missing_cases and (lost := _lost_cases(usable)):
        yield Doubt("lost_cases", names=lost)


def _moved_by_labels(checks: Sequence[HistoryCheck], metric: str) -> Iterator[Doubt]:
    """Yield a doubt if the latest rate that labels corrected lies clear of the first check's.

    The counts are the machine's, which may be blind to that change.
    """
    corrected, first = corrected_metric(metric), checks[0].sealed_metrics
    least, most = _interval(first, corrected if corrected in first else metric)
    for latest in [check for check in checks[1:] if corrected in check.sealed_metrics][-1:]:
        low, high = _interval(latest.sealed_metrics, corrected)
        if high < least or low > most:
            dates = [each.time.date().isoformat() for each in (checks[0], latest)]
            value = latest.sealed_metrics[corrected] or 0.0
            yield Doubt("labels_moved", metric, value=value, names=dates)


def _interval(metrics: Mapping[str, float | None], name: str) -> tuple[float, float]:
    high = metrics.get(f"{name}_high")
    return metrics.get(f"{name}_low") or 0.0, 1.0 if high is None else high


def _lost_cases(usable: Sequence[HistoryCheck]) -> list[str]:
    """One check may miss a few cases. Those that three miss are no longer watched."""
    every = frozenset[str]().union(*(check.cases for check in usable))
    lacking = every - usable[-1].cases
    if len(lacking) <= _MOST_LACKING * len(every):
        lacking = lacking.difference(*(check.cases for check in usable[-CONFIRMING:]))
    return sorted(lacking)
