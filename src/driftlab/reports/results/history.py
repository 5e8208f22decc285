"""The object that `history --json` prints: the checks, the changes and the verdict."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median
from typing import Any

from driftlab.core.errors import DriftlabError
from driftlab.core.phrases import clipped, count_of, percent, some_of
from driftlab.core.records import Run
from driftlab.reports.results.changed_cases import change_in_words, rate_noun
from driftlab.reports.wording.doubts import explain
from driftlab.reports.wording.excerpts import excerpts
from driftlab.reports.wording.warnings import undecided_cases_warning
from driftlab.scoring.levels import ANSWER, OUTPUT
from driftlab.stats.counting.metric_names import names_in, undecided_metric
from driftlab.stats.counting.summary_types import InputDifference
from driftlab.stats.criteria import Criteria
from driftlab.stats.history.checks import SERVING, HistoryCheck
from driftlab.stats.history.counts import FIELDS, LONGEST_LABEL, WORDS, CaseSeries, OutcomeCounts
from driftlab.stats.history.detection import CONFIRMING, WEEK, Change, Findings
from driftlab.stats.history.shift import REFERENCE, Panel
from driftlab.stats.history.verdict import changed_cases, judge_history
from driftlab.stats.input_differences import input_differences
from driftlab.stats.matching import paired_cases

Json = dict[str, Any]

WORKFLOW = ("provider", "model", "task_type", "temperature")  # the labels that tell one apart


def history_result(
    checks: Sequence[HistoryCheck],
    tally: OutcomeCounts,
    criteria: Criteria,
    load: Callable[[int], Run],
) -> Json:
    """Return the result. `load` reads a check's run again, to find the inputs that changed."""
    panels = tally.panels(len(checks))
    verdict, why, found, statuses, blind = judge_history(checks, panels, tally, criteria)
    changes, doubt = [], why and explain(why)
    for change in found.changes:
        cases = [_case(change, *each, tally) for each in changed_cases(change, panels, tally)]
        also = _changed_inputs(change, checks, load)
        changes.append(_change(change, checks) | {"cases": cases, "also_changed": also})
    reason = _reason(changes, doubt, checks, statuses)
    if wandering := {list(tally.rows[name].values())[i].case_id for name, i in found.fluctuating}:
        reason += (
            f" That leaves out the wander of {count_of(len(wandering), 'case')} that moved alone "
            f"and came back: {some_of(sorted(wandering), 3)}."
        )
    return {
        "verdict": verdict,
        "reason": reason,
        "doubt": doubt,
        "change_level": criteria.change_level,
        "detectable_change": None if doubt else found.detectable,
        "changes": changes,
        "checks": list(_rows(checks, statuses, found)),
        "warnings": _warnings(checks) + ([undecided_cases_warning(blind)] if blind else []),
    }


def _reason(
    changes: list[Json], doubt: str | None, checks: Sequence[HistoryCheck], statuses: list[str]
) -> str:
    if changes:
        last = changes[-1]
        times = "once," if len(changes) == 1 else f"{len(changes)} times, most recently"
        when = "by" if last["kind"] == "gradual" else "on"
        since = f"Since then, {doubt}." if doubt else "It has held steady since."
        if doubt and statuses[-1] == "changed":
            since = ""
        return (
            f"It changed {times} {when} {last['first_time'][:10]}, which the check of "
            f"{last['confirmed_time'][:10]} confirmed. {since}"
        ).strip()
    if doubt:
        return f"No change is confirmed, and none can be ruled out: {doubt}."
    gaps, blips = statuses.count("no_evidence"), statuses.count("blip")
    return " ".join(
        [
            f"No lasting change in {count_of(len(checks) - gaps, 'check')}, up to "
            f"{checks[-1].time:%Y-%m-%d}.",
            *([f"{count_of(blips, 'check')} departed briefly."] if blips else []),
            *([f"Nothing is known from {count_of(gaps, 'other')}."] if gaps else []),
        ]
    )


def _rows(checks: Sequence[HistoryCheck], statuses: list[str], found: Findings) -> Iterator[Json]:
    seen: dict[str, set[str]] = {name: set() for name in SERVING}
    for place, (check, status) in enumerate(zip(checks, statuses, strict=True)):
        distance, expected = found.distances.get(place, (None, None))
        new = [n for n, values in check.serving.items() if seen[n] and set(values) - seen[n]]
        for name, values in check.serving.items():
            seen[name].update(values)
        yield {
            "run_id": check.run_id,
            "time": check.time.isoformat(),
            "timed": check.timed,
            "status": status,
            "why_no_evidence": check.gap and explain(check.gap),
            "distance": distance,
            "usual_distance": expected,
            "verdict": check.verdict,
            "labels": dict(check.labels),
            "cases": len(check.cases),
            "metrics": {name: check.metrics.get(name) for name in _metric_names(check)},
            "serving": {name: list(check.serving.get(name, ())) for name in SERVING},
            "new_serving": new,
        }


def _metric_names(check: HistoryCheck) -> list[str]:
    names = names_in(check.metrics)
    return [*names.gated, *map(undecided_metric, names.may_be_undecided), "error_rate"]


def _change(change: Change, checks: Sequence[HistoryCheck]) -> Json:
    previous = next(check for check in reversed(checks[: change.first]) if not check.gap)
    first, confirmed = checks[change.first], checks[change.confirmed]
    return {
        "kind": change.kind,
        "first_run": first.run_id,
        "first_time": first.time.isoformat(),
        "confirmed_run": confirmed.run_id,
        "confirmed_time": confirmed.time.isoformat(),
        "previous_run": previous.run_id,
        "previous_time": previous.time.isoformat(),
    }


def _case(change: Change, panel: Panel, row: CaseSeries, tally: OutcomeCounts) -> Json:
    before = [check for check in change.before if check in row.checks][-REFERENCE:]
    row = tally.rows[OUTPUT.name][row.case_id] if panel.name == WORDS else row
    old, new = row.shares(before), row.shares(change.after[-WEEK:])
    if panel.is_rate:
        lost = gained = 0
        labels = [rate_noun(panel.name)]
    else:
        labels, outcomes = row.labels, sorted({*old, *new})
        lost = min(outcomes, key=lambda outcome: new[outcome] - old[outcome])
        gained = max(outcomes, key=lambda outcome: new[outcome] - old[outcome])
    texts = {outcome: labels[outcome] for outcome in (lost, gained)}
    was, now = row.examples.get(lost), row.examples.get(gained)
    if was and now and lost != gained and max(map(len, texts.values())) >= LONGEST_LABEL:
        texts = dict(zip(texts, excerpts(was, now), strict=True))
    moves = [
        {"text": text, "before": round(old[outcome], 6), "after": round(new[outcome], 6)}
        for outcome, text in texts.items()
    ]
    if panel.is_rate:
        words = f"{labels[0]} {percent(old[0])} to {percent(new[0])}"
    elif panel.name == WORDS or lost == gained:
        words = "other words"
    elif was and now:
        context = tally.context.for_case(tally.cases[row.case_id])
        words = change_in_words(context.level(panel.name), was, now, context)
    else:
        words = f"{clipped(labels[lost], 60)} to {clipped(labels[gained], 60)}"
    level = {WORDS: OUTPUT.name, FIELDS: ANSWER.name}.get(panel.name, panel.name)
    return {"id": row.case_id, "level": level, "change": words, "outcomes": moves}


def _changed_inputs(
    change: Change, checks: Sequence[HistoryCheck], load: Callable[[int], Run]
) -> list[InputDifference]:
    found: list[InputDifference] = []
    for name in SERVING:
        # Over many checks, since an endpoint may take turns among several.
        old, new = (
            {value for place in places for value in checks[place].serving[name]}
            for places in (change.before[-REFERENCE:], change.after)
        )
        last = set(checks[change.before[-1]].serving[name])
        if new - old or (last and not last & new):
            was, now = (some_of(sorted(values)) or None for values in (old, new - old or new))
            found.append(InputDifference(field=name, baseline=was, candidate=now, cases=[]))
    before, after = load(change.before[-1]), load(change.confirmed)
    pairs = []
    with suppress(DriftlabError):  # these two checks may share no case
        pairs = paired_cases(before, after)
    # A log's own labels, such as its date, differ at every check.
    grouped = {name for run in (before, after) if not run.info.settings for name in run.info.labels}
    told = {"served_model", "upstream", "endpoint", *(grouped - set(WORKFLOW))}
    return found + [
        difference
        for difference in input_differences(before, after, pairs)
        if difference["field"] not in told and not difference["field"].startswith("log_hash")
    ]


def _warnings(checks: Sequence[HistoryCheck]) -> list[str]:
    usable, found = [check for check in checks if not check.gap], []
    if untimed := sum(not check.timed for check in checks):
        found.append(
            f"The rows of {count_of(untimed, 'imported check')} have no times, so they are in the "
            "order of their import, and dated by it. Give the rows a timestamp field."
        )
    if gaps := [f"{c.time:%Y-%m-%d} ({explain(c.gap)})" for c in checks if c.gap]:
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
