"""The object that `history --json` prints: the checks, the changes and the verdict."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any

from driftlab.core.errors import DriftlabError
from driftlab.core.phrases import clipped, count_of, percent, some_of
from driftlab.core.records import Run
from driftlab.reports.results.changed_cases import change_in_words
from driftlab.reports.wording.excerpts import excerpts
from driftlab.reports.wording.undecided import HOW_TO_DECIDE, MOSTLY, blind_cases_warning
from driftlab.scoring.levels import ANSWER, OUTPUT, noun_of
from driftlab.stats.counting.metric_names import names_in, undecided_metric
from driftlab.stats.counting.summary_types import InputDifference
from driftlab.stats.criteria import Criteria
from driftlab.stats.history.checks import SERVING, HistoryCheck, find_doubt, find_warnings
from driftlab.stats.history.counts import FIELDS, LONGEST_LABEL, WORDS, CaseSeries, OutcomeCounts
from driftlab.stats.history.detection import CONFIRMING, WEEK, Change, Findings, find_changes
from driftlab.stats.history.shift import REFERENCE, Panel, Shift, latest
from driftlab.stats.input_differences import input_differences
from driftlab.stats.matching import paired_cases
from driftlab.stats.permutation import ALPHA, benjamini_hochberg

Json = dict[str, Any]

WORKFLOW = ("provider", "model", "task_type", "temperature")  # the labels that tell one apart


def history_result(
    checks: Sequence[HistoryCheck],
    tally: OutcomeCounts,
    criteria: Criteria,
    load: Callable[[int], Run],
) -> Json:
    """`load` gives a check's run again, to tell what else changed."""
    usable = [place for place, check in enumerate(checks) if not check.gap]
    panels = tally.panels(len(checks))
    found = find_changes(panels, usable)
    changes = [
        _change(change, checks, usable)
        | {"cases": _cases(change, panels, tally), "also_changed": _also(change, checks, load)}
        for change in found.changes
    ]
    statuses = _statuses(checks, usable, found)
    since = found.changes[-1].first if changes else 0
    doubt = _unsettled([statuses[place] for place in usable if place >= since])
    doubt = find_doubt(checks, since, criteria) or doubt
    if not doubt and criteria.change_level != OUTPUT.name:
        doubt = _undecided(tally, checks, [place for place in usable if place >= since])
    if not doubt and found.uncleared is not None:
        doubt = (
            f"the latest checks differ from those up to {checks[found.uncleared].time:%Y-%m-%d}, "
            "though not by enough to confirm a change. Compare a check from each side; to accept "
            "the difference, give a later date as --since"
        )
    if not doubt and (found.detectable is None or found.detectable > 1):
        doubt = "the checks share too few replies to show any change. Raise repeats, or add cases"
    verdict = "changed" if changes else "inconclusive" if doubt else "no_change_detected"
    reason = _reason(changes, doubt, checks, statuses)
    if wandering := {list(tally.rows[name].values())[i].case_id for name, i in found.wandering}:
        reason += (
            f" That leaves out the wander of {count_of(len(wandering), 'case')} that moved alone "
            f"and came back: {some_of(sorted(wandering), 3)}."
        )
    blind = _blind_cases(tally, usable) if criteria.change_level != OUTPUT.name else []
    return {
        "verdict": verdict,
        "reason": reason,
        "doubt": doubt,
        "change_level": criteria.change_level,
        "detectable_change": None if doubt else found.detectable,
        "changes": changes,
        "checks": list(_rows(checks, statuses, found)),
        "warnings": find_warnings(checks) + ([blind_cases_warning(blind)] if blind else []),
    }


def _undecided(
    tally: OutcomeCounts, checks: Sequence[HistoryCheck], places: list[int]
) -> str | None:
    """Why undecided pairs keep the checks at these places from showing that nothing has changed."""
    advice = HOW_TO_DECIDE.removesuffix(".")
    for check in (checks[places[0]], checks[places[-1]]) if places else ():
        for name, share in check.metrics.items():
            if (
                name.endswith("_undecided")
                and (share or 0) > MOSTLY
                and _is_of_a_check(name, check)
            ):
                return f"the check {name.removesuffix('_undecided')} is undecided on most replies"
    for name, shares in tally.undecided_shares(places[-CONFIRMING - 1 :]).items():
        if shares and (share := fmean(shares.values())) > MOSTLY:
            return (
                f"for {percent(share)} of pairs, it is undecided whether the {noun_of(name)} is "
                f"the same. {advice}"
            )
    if not (panels := tally.panels(len(checks), cautious=True)):
        return None
    found = find_changes(panels, places)
    statuses = _statuses(checks, places, found)
    if found.changes or found.uncleared is not None or _unsettled([statuses[at] for at in places]):
        return f"the replies have moved, and it is undecided whether their answers have. {advice}"
    return None


def _is_of_a_check(undecided: str, check: HistoryCheck) -> bool:
    return undecided.replace("_undecided", "_rate") in check.metrics


def _blind_cases(tally: OutcomeCounts, places: list[int]) -> list[str]:
    levels = tally.undecided_shares(places[-CONFIRMING - 1 :]).values()
    return sorted({case for shares in levels for case, share in shares.items() if share > MOSTLY})


def _statuses(checks: Sequence[HistoryCheck], usable: list[int], found: Findings) -> list[str]:
    statuses = [
        "no_evidence" if check.gap else "steady" if place in found.distances else "first"
        for place, check in enumerate(checks)
    ]
    for place in found.departed:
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


def _unsettled(statuses: list[str]) -> str | None:
    if waiting := statuses.count("unconfirmed"):
        which = "check departs" if waiting == 1 else f"{waiting} checks depart"
        return f"the latest {which} from the earlier ones, and no change is confirmed yet"
    if (blips := statuses[-WEEK:].count("blip")) >= CONFIRMING:
        return f"{blips} of the latest {len(statuses[-WEEK:])} checks departed from the others"
    if statuses[-1:] == ["first"] and len(statuses) > 1:
        return "the latest check shares no case with the earlier ones"
    return None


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
            "why_no_evidence": check.gap,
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


def _change(change: Change, checks: Sequence[HistoryCheck], usable: list[int]) -> Json:
    previous = checks[usable[usable.index(change.first) - 1]]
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


def _cases(change: Change, panels: Sequence[Panel], tally: OutcomeCounts) -> list[Json]:
    """Those that moved beyond chance, each at the level that matters most; the worst first."""
    found: dict[str, Json] = {}
    after = change.after[-WEEK:]
    for panel in panels:
        shift = Shift.of(latest(panel, change.before), latest(panel, after))
        rows = list(tally.rows[panel.name].values())
        q_values = benjamini_hochberg(list(shift.case_p_values))
        for place in sorted(range(len(rows)), key=lambda place: -shift.distance[place]):
            if q_values[place] <= ALPHA and (row := rows[place]).case_id not in found:
                shown = tally.rows[OUTPUT.name][row.case_id] if panel.name == WORDS else row
                before = [check for check in change.before if check in row.checks][-REFERENCE:]
                found[row.case_id] = _case(panel, shown, before, after, tally)
    return list(found.values())


def _case(
    panel: Panel, row: CaseSeries, before: list[int], after: list[int], tally: OutcomeCounts
) -> Json:
    context = (
        tally.context.for_case(tally.cases[row.case_id]) if not panel.is_rate else tally.context
    )
    old, new = row.shares(before), row.shares(after)
    if panel.is_rate:
        lost = gained = 0
        labels = [tally.rate_nouns[panel.name]]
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
        words = change_in_words(context.level(panel.name), was, now, context)
    else:
        words = f"{clipped(labels[lost], 60)} to {clipped(labels[gained], 60)}"
    level = {WORDS: OUTPUT.name, FIELDS: ANSWER.name}.get(panel.name, panel.name)
    return {"id": row.case_id, "level": level, "change": words, "outcomes": moves}


def _also(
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
            texts = (some_of(sorted(values)) or None for values in (old, new - old or new))
            found.append(
                InputDifference(field=name, baseline=next(texts), candidate=next(texts), cases=[])
            )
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
