"""The object that `history --json` prints: the checks, the changes and the verdict."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import fmean, median
from typing import Any

from driftlab.answers.field_values import MISSING
from driftlab.core.errors import DriftlabError
from driftlab.core.phrases import clipped, count_of, percent, some_of
from driftlab.core.records import Run
from driftlab.reports.results.changed_cases import change_in_words, rate_noun
from driftlab.reports.sentences import differing_values
from driftlab.reports.wording.doubts import explain
from driftlab.reports.wording.excerpts import excerpts
from driftlab.reports.wording.fields import describe_field_change
from driftlab.reports.wording.warnings import undecided_cases_warning
from driftlab.scoring.levels import ANSWER, OUTPUT
from driftlab.stats.counting.metric_names import names_in, undecided_metric
from driftlab.stats.counting.summary_types import InputDifference
from driftlab.stats.criteria import Criteria
from driftlab.stats.history.case_series import LONGEST_LABEL, CaseSeries
from driftlab.stats.history.checks import SERVING, HistoryCheck
from driftlab.stats.history.counts import SCORE, SPREAD, WORDS, OutcomeCounts
from driftlab.stats.history.detection import CONFIRMING, WEEK, Change, Findings
from driftlab.stats.history.field_series import PANEL_PREFIX
from driftlab.stats.history.shift import REFERENCE, Panel
from driftlab.stats.history.verdict import changed_cases, changed_fields, judge_history
from driftlab.stats.input_differences import input_differences
from driftlab.stats.matching import paired_cases

Json = dict[str, Any]

_SCORE_PANELS = {SCORE: "scores above the first median", SPREAD: "scores far from the first median"}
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
    ends = [*(change.first for change in found.changes[1:]), len(checks)]
    for change, end in zip(found.changes, ends, strict=False):
        cases = [_case(change, *each, tally) for each in changed_cases(change, panels, tally)]
        also = _changed_inputs(change, checks, load)
        fields = [_field(change, *each, tally) for each in changed_fields(change, panels)]
        state = [at for at in range(change.first, end) if statuses[at] in ("changed", "steady")]
        rates = _moved_rates(change, checks, state or change.after)
        details: Json = {"rates": rates, "cases": cases, "fields": fields, "also_changed": also}
        last = max((at for at in state if at in found.continued), default=None)
        details |= {"continued_until": None if last is None else checks[last].time.isoformat()}
        changes.append(_change(change, checks) | details)
    reason = _reason(changes, doubt, checks, statuses)
    by_name = {panel.name: panel for panel in panels}
    if wandering := {tally.rows_of(by_name[name])[i].case_id for name, i in found.fluctuating}:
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
        since = f"Since then, {doubt}." if doubt else _course(last)
        if doubt and statuses[-1] == "changed":
            since = ""
        date = last["first_time"][:10]
        return f"It changed {times} {when} {date}{describe_change(last)}. {since}".strip()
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


def _course(change: Json) -> str:
    if change["kind"] == "unsteady":
        return "It began to swing from check to check then."
    until = change["continued_until"]
    return f"It went on changing until {until[:10]}." if until else "It has stayed that way since."


def describe_change(change: Mapping[str, Any]) -> str:
    """Say, after a colon, what moved, in which cases, and whether the model changed then."""
    parts = [
        f"{rate_noun(name)} {'fell' if r['after'] < r['before'] else 'rose'} from "
        f"{percent(round(r['before'], 2))} to {percent(round(r['after'], 2))}"
        for name, r in list(change["rates"].items())[:1]
    ]
    parts += [f"{clipped(f['path'], 80)}: {f['change']}" for f in change["fields"][:1]]
    if cases := change["cases"]:
        example = f" ({cases[0]['id']}: {cases[0]['change']})" * (not change["fields"])
        parts.append(f"it shows in {some_of([case['id'] for case in cases], 3)}{example}")
    for found in change["also_changed"]:
        if found["field"] in ("served_model", "model", "provider.model"):
            parts.append("the model went from {} to {}".format(*differing_values(found, 60)))
            break
    return f": {'; '.join(parts)}" if parts else ""


def _moved_rates(
    change: Change, checks: Sequence[HistoryCheck], state: Sequence[int]
) -> dict[str, dict[str, float]]:
    """Return the rates of right or valid replies that moved by 5 points, accuracy first."""
    found = {}
    for rate in names_in(checks[change.confirmed].metrics).rates:
        before, after = (
            [value for at in places if (value := checks[at].metrics.get(rate.metric)) is not None]
            for places in (change.before[-REFERENCE:], state[-CONFIRMING:])
        )
        if rate.compared and before and after and abs(fmean(before) - fmean(after)) >= 0.05:
            found[rate.metric] = {"before": fmean(before), "after": fmean(after)}
    return dict(sorted(found.items(), key=lambda item: item[0] != "accuracy"))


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
            "changes_before": sum(change.first <= place for change in found.changes),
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
        labels = [_SCORE_PANELS.get(panel.name) or rate_noun(panel.name)]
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
    level = {WORDS: OUTPUT.name, SCORE: ANSWER.name, SPREAD: ANSWER.name}.get(
        panel.name, panel.name
    )
    if panel.fields:
        level, words = ANSWER.name, f"{panel.name.removeprefix(PANEL_PREFIX)}: {words}"
    return {"id": row.case_id, "level": level, "change": words, "outcomes": moves}


def _field(change: Change, panel: Panel, place: int, tally: OutcomeCounts) -> Json:
    path, row = panel.name.removeprefix(PANEL_PREFIX), tally.rows_of(panel)[place]
    agreements, usual = [], []
    for checks in (change.before[-REFERENCE:], change.after[-WEEK:]):
        known = [tally.fields.agreements.get(check, {}).get(path) for check in checks]
        rates, shares = [rate for rate in known if rate is not None], row.shares(checks)
        agreements.append(fmean(rates) if rates else None)
        usual.append(row.labels[max(shares, key=shares.__getitem__)] if shares else MISSING.text)
    before, after = agreements
    words = describe_field_change(before, after, None, (row.case_id, *usual))
    return {"path": path, "agreement": {"before": before, "after": after}, "change": words}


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
