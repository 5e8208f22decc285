"""Decides whether a history has changed, and whether its checks can show that it has not."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from driftlab.core.names import check_metric
from driftlab.scoring.levels import OUTPUT
from driftlab.stats.counting.doubts import Doubt
from driftlab.stats.counting.metric_names import undecided_share
from driftlab.stats.criteria import MOSTLY_UNDECIDED, Criteria
from driftlab.stats.history.case_series import CaseSeries
from driftlab.stats.history.checks import HistoryCheck, evidence_doubts
from driftlab.stats.history.counts import WORDS, OutcomeCounts
from driftlab.stats.history.detection import CONFIRMING, WEEK, Change, Findings, find_changes
from driftlab.stats.history.shift import Panel, Shift, latest_window
from driftlab.stats.permutation import ALPHA, benjamini_hochberg

_FIELD_ALPHA = 0.01


class HistoryVerdict(NamedTuple):
    verdict: str
    doubt: Doubt | None  # about the checks since the last change
    findings: Findings
    statuses: list[str]  # one for each check
    undecided_cases: list[str]  # those in which most pairs are undecided


def judge_history(
    checks: Sequence[HistoryCheck],
    panels: Sequence[Panel],
    tally: OutcomeCounts,
    criteria: Criteria,
) -> HistoryVerdict:
    """Find the changes in `panels`, which are those of `tally`, and decide the verdict."""
    usable = [place for place, check in enumerate(checks) if not check.gap]
    found, exact = find_changes(panels, usable), criteria.change_level == OUTPUT.name
    statuses = _statuses(checks, usable, found)
    since = found.changes[-1].first if found.changes else 0
    recent = [place for place in usable if place >= since]
    doubt = next(evidence_doubts(checks[since:], criteria), None)
    doubt = doubt or _unsettled([statuses[place] for place in recent])
    doubt = doubt or (None if exact else _undecided(tally, checks, recent))
    if not doubt and found.unconfirmed_after is not None:
        doubt = Doubt("unconfirmed_shift", checks[found.unconfirmed_after].time.date().isoformat())
    if not doubt and (found.detectable is None or found.detectable > 1):
        doubt = Doubt("nothing_detectable")
    verdict = "changed" if found.changes else "inconclusive" if doubt else "no_change_detected"
    levels = {} if exact else tally.undecided_shares(usable[-CONFIRMING - 1 :])
    ids = {
        case
        for shares in levels.values()
        for case, share in shares.items()
        if share > MOSTLY_UNDECIDED
    }
    return HistoryVerdict(verdict, doubt, found, statuses, sorted(ids))


def changed_cases(
    change: Change, panels: Sequence[Panel], tally: OutcomeCounts
) -> list[tuple[Panel, CaseSeries]]:
    """Return the cases that moved beyond chance, worst first, each in its most important panel."""
    found: dict[str, tuple[Panel, CaseSeries]] = {}
    for panel in sorted(panels, key=lambda panel: panel.name == WORDS):  # which say the least
        shift, rows = _shift(change, panel), tally.rows_of(panel)
        q_values = benjamini_hochberg(list(shift.case_p_values))
        for place in sorted(range(len(rows)), key=lambda place: -shift.distance[place]):
            if q_values[place] <= ALPHA / (panel.fields or 1):
                found.setdefault(rows[place].case_id, (panel, rows[place]))
    return list(found.values())


def changed_fields(change: Change, panels: Sequence[Panel]) -> list[tuple[Panel, int]]:
    """Return the fields that moved beyond chance, worst first, each with its worst case's place."""
    found = []
    for panel in (panel for panel in panels if panel.fields):
        shift = _shift(change, panel)
        if not shift.cases:
            continue
        p_value = min(shift.p_value, shift.case_p_values.min() * shift.cases)
        if p_value * panel.fields <= _FIELD_ALPHA:
            found.append((-shift.size.sum() / shift.cases, panel, int(shift.distance.argmax())))
    return [(panel, place) for _, panel, place in sorted(found, key=lambda each: each[0])]


def _shift(change: Change, panel: Panel) -> Shift:
    return Shift.of(latest_window(panel, change.before), latest_window(panel, change.after[-WEEK:]))


def _undecided(
    tally: OutcomeCounts, checks: Sequence[HistoryCheck], places: list[int]
) -> Doubt | None:
    """Return a doubt if undecided pairs in the checks at these places could hide a change."""
    for check in (checks[place] for place in places[:1] + places[-1:]):
        for name in check.user_checks:
            if undecided_share(check.metrics, check_metric(name)) > MOSTLY_UNDECIDED:
                return Doubt("undecided_check", name)
    for name, shares in tally.undecided_shares(places[-CONFIRMING - 1 :]).items():
        if shares and (share := fmean(shares.values())) > MOSTLY_UNDECIDED:
            return Doubt("mostly_undecided", name, value=share)
    if not (panels := tally.panels(len(checks), cautious=True)):
        return None
    found = find_changes(panels, places)
    statuses = _statuses(checks, places, found)
    if (
        found.changes
        or found.unconfirmed_after is not None
        or _unsettled([statuses[at] for at in places])
    ):
        return Doubt("undecided_shift")
    return None


def _unsettled(statuses: list[str]) -> Doubt | None:
    if waiting := statuses.count("unconfirmed"):
        return Doubt("latest_are_outliers", number=waiting)
    if (outliers := statuses[-WEEK:].count("blip")) >= CONFIRMING:
        return Doubt("frequent_outliers", number=outliers, total=len(statuses[-WEEK:]))
    return Doubt("no_shared_case") if statuses[-1:] == ["first"] and len(statuses) > 1 else None


def _statuses(checks: Sequence[HistoryCheck], usable: list[int], found: Findings) -> list[str]:
    statuses = [
        "no_evidence" if check.gap else "steady" if place in found.distances else "first"
        for place, check in enumerate(checks)
    ]
    for place in found.outliers:
        statuses[place] = "blip"
    for change in found.changes:
        for place in (change.first, change.confirmed) if change.kind == "gradual" else change.after:
            statuses[place] = "changed"
    for place in found.continued:
        statuses[place] = "changed"
    for place in reversed(usable):
        if statuses[place] != "blip":
            break
        statuses[place] = "unconfirmed"
    return statuses
