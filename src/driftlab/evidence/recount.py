"""The `metrics` check of the current format: count again, from the judgements as recorded.

Only the output level is judged again. Whatever the summary holds is checked, and nothing that it
lacks is demanded, so a better rule or a new metric fails no stored bundle.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from driftlab.analysis.ceilings import ceiling_checks
from driftlab.analysis.evidence_gaps import gate_doubt
from driftlab.analysis.gate import find_gap, gated_interval
from driftlab.analysis.metrics import Metrics, score_whole
from driftlab.analysis.pass_hat import PASS_HATS
from driftlab.analysis.replay import replayed_trials
from driftlab.analysis.segments import Segment, score_segments, segment_name
from driftlab.analysis.sequential import RULE, first_stop, look_every
from driftlab.analysis.shapes import Gate, GateCheck, Summary
from driftlab.analysis.summary import decision_counts, run_verdict, trial_counts, variant_counts
from driftlab.analysis.verdicts import worst_verdict
from driftlab.errors import BundleError
from driftlab.evidence import layout
from driftlab.evidence.seal import compliance_metrics
from driftlab.evidence.stored import JudgementLine, load
from driftlab.formats.checklist import Checklist
from driftlab.formats.storage import damage_at, read_lines
from driftlab.hashing import tag_non_finite
from driftlab.records import CaseResult, Run
from driftlab.sameness.judging import in_pairs, judge
from driftlab.sameness.levels import OUTPUT, Context

Mismatches = Iterator[tuple[str, Any, Any]]


def check_metrics(
    folder: Path,
    run: Run,
    summary: Summary,
    stated: Iterable[tuple[str, int, Any]],
    found: Checklist,
) -> Run:
    """`run` has its recorded answers. It comes back with its recorded judgements."""
    lines = _judgement_lines(folder, run)
    stopping = bool(run.info.stopping)
    cases = (_with_judgements(result, lines[result.case.id], stopping) for result in run.cases)
    run = replace(run, cases=tuple(cases))
    for problem in _stopping_problems(run):
        found.fail("counts", f"{layout.RUN}: {problem}")
    for path, was, now in _summary_mismatches(summary, run):
        shown = f"{path} is {repr(was)[:80]}, but the trials give {repr(now)[:80]}"
        found.fail("metrics", f"{layout.SUMMARY}: {shown}")
    due = compliance_metrics(run, {id_: line.departures for id_, line in lines.items()})
    for number, (case_id, repeat, metrics) in enumerate(stated, 1):
        if metrics != due(case_id, repeat):
            where = f"{layout.TRACE} line {number}"
            found.fail("metrics", f"{where}: compliance_metrics do not follow from the answers")
    recorded = "answers and their sameness" + (
        ", and the comparison," * bool(summary["comparison"])
    )
    found.note("metrics", f"`agreement` from the replies; {recorded} as recorded")
    return run


def _stopping_problems(run: Run) -> Iterator[str]:
    info, gate = run.info, run.info.config.get("gate", {})
    if bool(info.stopping) != bool(gate.get("stop_early")):
        yield "its stopping rule is not as gate.stop_early has it"
    elif info.stopping:
        if (info.stopping.rule, info.stopping.look_every) != (
            RULE,
            look_every(gate, info.config["order"]),
        ):
            yield f"its stopping rule, {info.stopping.rule}, is not the one for its settings"
        elif (due := first_stop(info, run.cases)) != info.rounds:
            says = f"after {due}" if due else "later"
            yield f"it stopped after {info.rounds} rounds, and its rule says {says}"


def _judgement_lines(folder: Path, run: Run) -> dict[str, JudgementLine]:
    lines = {}
    for where, values in read_lines(folder / layout.JUDGEMENTS):
        with damage_at(where):
            lines[values["case_id"]] = load(JudgementLine, values)
    for result in run.cases:
        line, variants = lines.get(result.case.id), len(result.variants)
        if not line or any(len(j.classes) != variants for j in line.rules.values()):
            raise BundleError(f"{layout.JUDGEMENTS} does not judge each reply to {result.case.id}")
    return lines


def _with_judgements(result: CaseResult, line: JudgementLine, stopping: bool) -> CaseResult:
    output = judge(OUTPUT, result.ranked, Context(0))
    if stopping:
        output = replace(output, in_pairs=in_pairs(OUTPUT, result, 0))
    return replace(result, judgements=line.rules | {OUTPUT.name: output})


def _summary_mismatches(summary: Summary, run: Run) -> Mismatches:
    info, gate = run.info, summary["gate"]
    (scores, metrics), replayed = score_whole(run), bool(summary["replayed_cases"])
    plain: dict[str, Any] = {
        "run_id": info.id,
        "imported": not info.subject.called,
        "trials": trial_counts(run),
        "labels": tag_non_finite(info.labels),
        "not_sent": tag_non_finite(info.not_sent),
        "verdict": run_verdict(run, metrics, replayed, gate, summary["comparison"]),
    }
    stored: Mapping[str, Any] = summary
    own_rules = info.rules == layout.RULES
    if own_rules:
        plain["replayed_cases"] = list(replayed_trials(run))
    yield from _mismatch("comparison", bool(summary["comparison"]), bool(info.config["baseline"]))
    for name, value in plain.items():
        yield from _mismatch(name, stored[name], value)
    yield from _metric_mismatches("metrics", summary["metrics"], metrics)
    varying = [r.case.id for r in run.cases if r.ranked and len(r.ranked) + bool(r.empty) > 1]
    yield from _mismatch("varying_cases", sorted(summary["varying_cases"]), sorted(varying))
    for index, (case, result, score) in enumerate(
        zip(summary["cases"], run.cases, scores, strict=True)
    ):
        path = f"cases[{index}]"
        yield from _mismatch(f"{path}.id", case["id"], score.id)
        yield from _mismatch(
            f"{path}.request_hash", case["request_hash"], result.request and result.request.hash
        )
        yield from _mismatch(f"{path}.variants", case["variants"], variant_counts(result))
        if own_rules:
            yield from _mismatch(f"{path}.decisions", case["decisions"], decision_counts(result))
        yield from _metric_mismatches(f"{path}.metrics", case["metrics"], score.metrics)
    doubt = gate_doubt(run, dict.fromkeys(summary["replayed_cases"], 1))
    segments, listed = score_segments(run, scores), summary.get("segments", [])
    yield from _mismatch("segments", [s["labels"] for s in listed], [s.labels for s in segments])
    for index, (was, now) in enumerate(zip(listed, segments, strict=False)):
        yield from _metric_mismatches(f"segments[{index}].metrics", was["metrics"], now.metrics)
    parts = [Segment({}, scores, metrics, run.trials), *segments]
    yield from _gate_mismatches(gate, run, parts, bool(doubt))
    ceilings = [check for check in gate["checks"] if "maximum" in check] if gate else []
    yield from _mismatch(
        "gate", _verdicts(ceilings), _verdicts(_ceilings(run, parts, summary, doubt))
    )


def _ceilings(
    run: Run, parts: list[Segment], summary: Summary, doubt: str | None
) -> Iterator[GateCheck]:
    for part in parts:
        gate = run.info.config.get("gate", {})
        yield from ceiling_checks(gate, part.trials, summary["comparison"], doubt)


def _verdicts(checks: Iterable[GateCheck]) -> list[tuple[str, float, str]]:
    return [(check["metric"], check["maximum"], check["verdict"]) for check in checks]


def _metric_mismatches(path: str, stored: Metrics, counted: Metrics) -> Mismatches:
    # One that only a later release can count is left to that release.
    for name in (name for name in stored if name in counted):
        yield from _mismatch(f"{path}.{name}", stored[name], counted[name])


def _gate_mismatches(gate: Gate | None, run: Run, parts: list[Segment], doubt: bool) -> Mismatches:
    """`parts` has the whole run, and then its segments."""
    settings, whole = run.info.config.get("gate", {}), parts[0]
    by_labels = {segment_name(part.labels): part for part in parts}
    due: set[tuple[str, str | None, str, float]] = set()
    for key, minimum in settings.items():
        if key == "min_case_agreement" and minimum is not None:
            due |= {("agreement", score.id, "", minimum) for score in whole.scores}
        elif key.startswith("min_") and minimum is not None:
            due |= {(key.removeprefix("min_"), None, name, minimum) for name in by_labels}
    checks = [(c, segment_name(c.get("segment", {}))) for c in gate["checks"]] if gate else []
    made = {(c["metric"], c["case_id"], s, c["minimum"]) for c, s in checks if "maximum" not in c}
    yield from _mismatch("gate", made, due)
    if gate:
        worst = worst_verdict(check["verdict"] for check, _ in checks)
        yield from _mismatch("gate.verdict", gate["verdict"], worst)
    by_case = {score.id: score.metrics for score in whole.scores}
    for index, (check, segment) in enumerate(checks):
        name, case_id, part = check["metric"], check["case_id"], by_labels[segment]
        if "maximum" not in check and (name in whole.metrics or name in PASS_HATS):
            metrics = part.metrics if case_id is None else by_case[case_id]
            gap = case_id is None and bool(find_gap(name, part.scores))
            yield from _check_mismatches(f"gate.checks[{index}]", check, metrics, doubt or gap)


def _check_mismatches(path: str, check: GateCheck, metrics: Metrics, doubt: bool) -> Mismatches:
    name, minimum = check["metric"], check["minimum"]
    low, high = gated_interval(name, metrics)
    yield from _mismatch(f"{path}.value", check["value"], metrics.get(name))
    yield from _mismatch(f"{path}.low", check["low"], low)
    yield from _mismatch(f"{path}.high", check["high"], high)
    # Its release may have had further reasons for doubt, so a pass is only ever allowed.
    allowed = ["inconclusive"]
    if low is not None and high is not None and minimum is not None:
        allowed = (
            ["fail"] if high < minimum else allowed + ["pass"] * (low >= minimum and not doubt)
        )
    if check["verdict"] not in allowed:
        yield f"{path}.verdict", check["verdict"], allowed[-1]


def _mismatch(path: str, stored: Any, counted: Any) -> Mismatches:
    numbers = isinstance(stored, float | int) and isinstance(counted, float)
    if stored != counted and not (
        numbers and math.isclose(stored, counted, rel_tol=1e-9, abs_tol=1e-9)
    ):
        yield path, stored, counted
