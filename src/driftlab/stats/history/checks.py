"""What a history keeps of each check, and whether the checks are evidence enough to clear it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median
from typing import Any

from driftlab.answers.writes import unjudged_writes
from driftlab.core.phrases import count_of, some_of
from driftlab.core.records import Action, CaseResult, Run
from driftlab.stats.alerts import is_unusable
from driftlab.stats.counting.evidence_gaps import mostly_cut, unanswered, why_unjudged
from driftlab.stats.counting.replay import replayed_trials, shared_responses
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
    gap: str | None = None  # why it holds no evidence
    verdict: str | None = None  # its own
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    serving: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    cases: frozenset[str] = frozenset()  # those with a reply
    blank: frozenset[str] = frozenset()  # those of them with nothing to compare in any reply
    unjudged: frozenset[tuple[str, Action]] = (
        frozenset()
    )  # writes of trials with no output, by case
    failed: int = 0
    cut: bool = False
    alert: str | None = None  # why an alert keeps it from an all-clear


def why_no_evidence(run: Run, previous: Run | None) -> str | None:
    if 2 * (missing := unanswered(run)) > run.info.planned:
        return f"{missing:,} of its {run.info.planned:,} trials have no reply"
    if replayed_trials(run):
        return "a cache may be answering"
    if previous and shared_responses(previous, run):
        return "it repeats responses of the check before, so a cache may be answering"
    return None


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
        "failed": unanswered(run),
        "cut": not allowed and mostly_cut(cases.values()),
        "alert": criteria.why_alerted(run),
    }


def find_doubt(checks: Sequence[HistoryCheck], since: int, criteria: Criteria) -> str | None:
    """What keeps the checks from `since` on from showing that nothing has changed."""
    checks, latest = checks[since:], checks[-1]
    usable = [check for check in checks if not check.gap]
    if latest.gap:
        return f"the latest check holds no evidence, as {latest.gap}"
    if 2 * len(usable) < len(checks):
        return f"only {len(usable):,} of {count_of(len(checks), 'check')} hold evidence"
    if len(usable) <= CONFIRMING:
        return (
            f"it takes {CONFIRMING + 1} checks to confirm a change, and there "
            f"{'is' if len(usable) == 1 else 'are'} {len(usable)}"
        )
    if 2 * len(latest.blank) > len(latest.cases):
        what = "text" if criteria.change_level == "output" else f"usable {criteria.change_level}"
        return f"most cases of the latest check have no reply with any {what}"
    if new := latest.unjudged - usable[0].unjudged:
        return f"in the latest check, {why_unjudged(*min(new))}"
    if latest.alert:
        return f"in the latest check, {latest.alert}"
    if latest.failed:
        return (
            f"the latest check is incomplete, as it has {count_of(latest.failed, 'failed trial')}"
        )
    if latest.verdict == "fail":
        return "the latest check failed its own gate"
    if latest.cut:
        return (
            "the token limit cut most replies short. Raise max_tokens, or set "
            "gate.allow_truncated=true"
        )
    if not criteria.allow_missing_cases and (lost := _lost_cases(usable)):
        return (
            f"the latest checks have no reply for {count_of(len(lost), 'earlier case')} "
            f"({some_of(lost, 3)}). Restore them, or set allow_missing_cases=true"
        )
    return None


def _lost_cases(usable: Sequence[HistoryCheck]) -> list[str]:
    """One check may miss a few cases. Those that three miss are no longer watched."""
    every = frozenset[str]().union(*(check.cases for check in usable))
    lacking = every - usable[-1].cases
    if len(lacking) <= _MOST_LACKING * len(every):
        lacking = lacking.difference(*(check.cases for check in usable[-CONFIRMING:]))
    return sorted(lacking)


def find_warnings(checks: Sequence[HistoryCheck]) -> list[str]:
    usable, found = [check for check in checks if not check.gap], []
    if untimed := sum(not check.timed for check in checks):
        found.append(
            f"The rows of {count_of(untimed, 'imported check')} have no times, so they are in the "
            "order of their import, and dated by it. Give the rows a timestamp field."
        )
    if gaps := [f"{check.time:%Y-%m-%d} ({check.gap})" for check in checks if check.gap]:
        found.append(f"No evidence comes from {count_of(len(gaps), 'check')}: {some_of(gaps, 3)}.")
    if pauses := _pauses([check.time for check in checks if check.timed]):
        found.append(f"There is no check, so nothing is known, {some_of(pauses, 3)}.")
    if failing := [check for check in usable if check.failed]:
        found.append(
            f"Left out: {count_of(sum(check.failed for check in failing), 'trial')} with no reply, "
            f"in {count_of(len(failing), 'check')}."
        )
    if not usable:
        return found
    seen = Counter(case for check in usable for case in check.cases)
    new = [case for case in usable[-1].cases if seen[case] <= CONFIRMING < len(usable)]
    for cases, state in (
        (seen.keys() - usable[-1].cases, "Not in the latest check"),
        (new, "In too few checks to be judged"),
        (usable[-1].blank, "With no usable reply in the latest check"),
    ):
        found += [f"{state}: {some_of(sorted(cases))}."] if cases else []
    return found


def _pauses(times: Sequence[datetime]) -> list[str]:
    pairs = list(pairwise(times))
    usual = median((b - a).total_seconds() for a, b in pairs) if pairs else 0
    longest = max(timedelta(seconds=1.75 * usual), timedelta(days=1.75))
    pairs.sort(key=lambda pair: pair[0] - pair[1])
    return [f"between {a:%Y-%m-%d} and {b:%Y-%m-%d}" for a, b in pairs if b - a > longest]
