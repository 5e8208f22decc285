"""The `metrics` check of formats 2 and 3: count again, from the judgements as recorded.

Only the output level is judged again. Whatever the summary holds is checked, and nothing that it
lacks is demanded. A verdict may be more cautious than the numbers allow, and never more
favourable. So a better rule, a stricter one or a new metric fails no stored bundle.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from driftlab.bundle import layout
from driftlab.bundle.checklist import Checklist
from driftlab.bundle.storage import read_lines, reporting_damage
from driftlab.bundle.stored import JudgementLine, load
from driftlab.core.errors import BundleError
from driftlab.core.hashing import tag_non_finite
from driftlab.core.human_labels import LabelIndex, with_labels
from driftlab.core.names import Alert
from driftlab.core.pair_sums import class_sizes
from driftlab.core.records import CaseResult, Judgement, Run
from driftlab.stats.counting.app_steps import count_steps
from driftlab.stats.counting.case_score import CaseScore
from driftlab.stats.counting.compliance_metrics import compliance_metrics
from driftlab.stats.counting.doubts import Doubt, gate_doubt
from driftlab.stats.counting.fields import count_fields
from driftlab.stats.counting.flips import flipped_cases
from driftlab.stats.counting.gate import run_verdict
from driftlab.stats.counting.gate_result import GateResult
from driftlab.stats.counting.replay import replayed_trials
from driftlab.stats.counting.review import is_from_labels
from driftlab.stats.counting.run_counts import RunCounts
from driftlab.stats.counting.score_spread import straddling_cases
from driftlab.stats.counting.segments import segment_name
from driftlab.stats.counting.sequential import RULE, first_stop, look_every
from driftlab.stats.counting.summary_types import CaseSummary, Gate, Summary
from driftlab.stats.counting.tallies import LISTED, trial_counts, variant_counts
from driftlab.stats.counting.verdicts import EXIT_CODES, allowed_by, worst_exit_code, worst_verdict

Mismatches = Iterator[tuple[str, Any, Any]]


def check_metrics(
    folder: Path,
    run: Run,
    summary: Summary,
    stated: Iterable[tuple[str, int, Any]],
    found: Checklist,
    format_version: int,
) -> Run:
    """`run` has its recorded answers. It comes back with its recorded judgements."""
    lines = _judgement_lines(folder, run)
    stopping = bool(run.info.stopping)
    run = run.with_results(
        _with_judgements(result, lines[result.case.id], stopping) for result in run.cases_and_forms
    )
    index = LabelIndex(run.human_labels)
    run = run.with_results(with_labels(r, index.of_case(r.case)) for r in run.cases_and_forms)
    for problem in _stopping_problems(run):
        found.fail("counts", f"{layout.RUN}: {problem}")
    for path, was, now in _summary_mismatches(summary, run, format_version):
        shown = f"{path} is {repr(was)[:80]}, but the trials give {repr(now)[:80]}"
        found.fail("metrics", f"{layout.SUMMARY}: {shown}")
    expected = compliance_metrics(run, {id_: line.departures for id_, line in lines.items()})
    for number, (case_id, repeat, metrics) in enumerate(stated, 1):
        if metrics != expected(case_id, repeat):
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
    elif info.stopping and not info.rescored:  # it stopped by the first run's gates and scoring
        recorded = info.stopping.rule, info.stopping.look_every
        if recorded != (RULE, look_every(gate, info.config["order"])):
            yield f"its stopping rule, {info.stopping.rule}, is not the one for its settings"
        elif (expected := first_stop(info, run.cases)) != info.rounds:
            says = f"after {expected}" if expected else "later"
            yield f"it stopped after {info.rounds} rounds, and its rule says {says}"


def _judgement_lines(folder: Path, run: Run) -> dict[str, JudgementLine]:
    lines = {}
    for where, values in read_lines(folder / layout.JUDGEMENTS):
        with reporting_damage(where):
            lines[values["case_id"]] = load(JudgementLine, values)
    variants = {result.case.id: len(result.variants) for result in run.cases_and_forms}
    for case in (result.case for result in run.cases_and_forms):
        line, own = lines.get(case.id), variants[case.id]
        is_whole = line is not None and all(len(j.classes) == own for j in line.rules.values())
        if line and case.form:
            found, both = line.against_original, own + variants[case.form.original]
            is_whole &= found is not None and len(found.pairs.classes) == len(found.labels) == both
        if not is_whole:
            raise BundleError(f"{layout.JUDGEMENTS} does not judge each reply to {case.id}")
    return lines


def _with_judgements(result: CaseResult, line: JudgementLine, stopping: bool) -> CaseResult:
    """At the output level, each variant is a class of its own."""
    outputs = [trial.output for trial in result.trials] if stopping else []
    pairs = zip(outputs[::2], outputs[1::2], strict=False)
    output = Judgement(
        classes=tuple(range(len(result.ranked))),
        in_pairs=tuple(first is not None and first == second for first, second in pairs),
    )
    judgements = line.rules | {"output": output}
    return replace(
        result,
        judgements=judgements,
        rulings=line.rulings,
        fields=line.fields,
        against_original=line.against_original,
    )


def _summary_mismatches(summary: Summary, run: Run, format_version: int) -> Mismatches:
    info, comparison = run.info, summary["comparison"]
    counts = RunCounts(run)
    scores, metrics = counts.scores, counts.metrics
    replayed = dict.fromkeys([*summary["replayed_cases"], *replayed_trials(run)], 1)
    varying = [r.case.id for r in run.cases if r.ranked and len(r.ranked) + bool(r.empty) > 1]
    yield from _mismatch("run_id", summary["run_id"], info.id)
    yield from _mismatch("imported", summary["imported"], not info.subject.called)
    yield from _mismatch("trials", summary["trials"], trial_counts(run))
    yield from _mismatch("labels", summary["labels"], tag_non_finite(info.labels))
    yield from _mismatch("not_sent", summary["not_sent"], tag_non_finite(info.not_sent))
    yield from _mismatch("replayed_cases", summary["replayed_cases"], list(replayed))
    yield from _mismatch("comparison", bool(comparison), bool(info.config["baseline"]))
    yield from _metric_mismatches("metrics", summary["metrics"], metrics)
    of_labels = counts.review.metrics(scores)
    claimed = {name for name in summary["metrics"] if is_from_labels(name)}
    yield from _mismatch("metrics from labels", sorted(claimed), sorted(of_labels))
    yield from _mismatch("varying_cases", sorted(summary["varying_cases"]), sorted(varying))
    for index, each in enumerate(zip(summary["cases"], run.cases, scores, strict=True)):
        yield from _case_mismatches(f"cases[{index}]", *each)

    yield from _finding_mismatches(summary, run, scores)
    stated = summary.get("sensitivity", [])
    yield from _nested_mismatches("sensitivity", stated, counts.sensitivity.perturbations)
    yield from _mismatch("review", summary.get("review"), counts.review.summary)
    first = info.rescored and info.rescored.run_id
    yield from _mismatch("rescored_from", summary.get("rescored_from"), first)
    segments, listed = counts.segments, summary.get("segments", [])
    yield from _mismatch("segments", [s["labels"] for s in listed], [s.labels for s in segments])
    for index, (was, now) in enumerate(zip(listed, segments, strict=False)):
        yield from _metric_mismatches(f"segments[{index}].metrics", was["metrics"], now.metrics)

    allowed, blocking = allowed_by(run), set[Alert]()
    if format_version >= 3:  # before that, an alert blocked nothing
        expected = [alert for alert in summary["alerts"] if alert in allowed]
        yield from _mismatch("allowed_alerts", summary.get("allowed_alerts", []), expected)
        is_all_wrong = metrics["accuracy"] == 0 and not metrics["accuracy_undecided"]
        counted: list[Alert] = ["all_wrong"] if is_all_wrong else []
        blocking = {*summary["alerts"], *counted} - allowed
    doubt = gate_doubt(run, replayed) or (
        Doubt("alert", names=sorted(blocking)) if blocking else None
    )
    yield from _gate_mismatches(summary["gate"], counts.gate_checks(doubt, comparison))
    # A comparison has its own rule on replies that were cut short.
    if comparison and blocking - {"truncated"}:
        yield from _too_favourable("comparison.verdict", comparison["verdict"], "inconclusive")
    best = run_verdict(run, metrics, bool(replayed), summary["gate"], comparison)
    yield from _too_favourable("verdict", summary["verdict"], best)


def _finding_mismatches(summary: Summary, run: Run, scores: Sequence[CaseScore]) -> Mismatches:
    """Check the named cases and the tables of fields and steps, if the summary has them."""
    if "flipped_cases" in summary:
        yield from _mismatch("flipped_cases", summary["flipped_cases"], flipped_cases(scores))
    if stated := summary.get("scores"):
        straddling = straddling_cases(scores, run.info.reader.decisions.thresholds or ())
        yield from _mismatch("scores.straddling_cases", stated["straddling_cases"], straddling)
    if "fields" in summary:
        yield from _nested_mismatches("fields", summary["fields"], count_fields(scores))
    if "steps" in summary:
        yield from _nested_mismatches("steps", summary["steps"], count_steps(run))


def _nested_mismatches(path: str, stored: Any, counted: Any) -> Mismatches:
    """Compare tables, and the tables in their rows. A stored row may hold more than is counted."""
    if isinstance(stored, list) and isinstance(counted, list) and len(stored) == len(counted):
        for index, pair in enumerate(zip(stored, counted, strict=True)):
            yield from _nested_mismatches(f"{path}[{index}]", *pair)
    elif isinstance(stored, dict) and isinstance(counted, dict):
        for name in counted:
            yield from _nested_mismatches(f"{path}.{name}", stored.get(name), counted[name])
    else:
        yield from _mismatch(path, stored, counted)


def _case_mismatches(
    path: str, case: CaseSummary, result: CaseResult, score: CaseScore
) -> Mismatches:
    request_hash = result.request and result.request.hash
    decided = result.judgements.get("decision")
    sizes = class_sizes(decided.classes, result.ranked).most_common(LISTED) if decided else []
    yield from _mismatch(f"{path}.id", case["id"], score.id)
    yield from _mismatch(f"{path}.request_hash", case["request_hash"], request_hash)
    yield from _mismatch(f"{path}.variants", case["variants"], variant_counts(result))
    yield from _mismatch(
        f"{path}.decisions", [each["count"] for each in case["decisions"]], [n for _, n in sizes]
    )
    yield from _metric_mismatches(f"{path}.metrics", case["metrics"], score.metrics)


def _metric_mismatches(
    path: str, stored: Mapping[str, Any], counted: Mapping[str, Any]
) -> Mismatches:
    # One that only a later release can count is left to that release.
    for name in (name for name in stored if name in counted):
        yield from _mismatch(f"{path}.{name}", stored[name], counted[name])


def _gate_mismatches(stored: Gate | None, best: Iterable[GateResult]) -> Mismatches:
    checks = stored["checks"] if stored else []
    expected = {_check_key(check._asdict()): check for check in best}
    yield from _mismatch("gate", set(map(_check_key, checks)), set(expected))
    if stored:
        worst = worst_verdict(check["verdict"] for check in checks)
        yield from _mismatch("gate.verdict", stored["verdict"], worst)
    for index, check in enumerate(checks):
        if counted := expected.get(_check_key(check)):
            path = f"gate.checks[{index}]"
            yield from _mismatch(f"{path}.value", check["value"], counted.value)
            yield from _mismatch(f"{path}.low", check["low"], counted.low)
            yield from _mismatch(f"{path}.high", check["high"], counted.high)
            yield from _too_favourable(f"{path}.verdict", check["verdict"], counted.verdict)


def _check_key(check: Mapping[str, Any]) -> tuple[str | float | None, ...]:
    """What a check asks: of which metric, case, field, form and segment, and with which limits."""
    segment = segment_name(check.get("segment") or {})
    scope = check["case_id"], check.get("field"), check.get("form"), segment
    return check["metric"], *scope, check["minimum"], check.get("maximum")


def _too_favourable(path: str, stored: str, best: str) -> Mismatches:
    """Another verdict than the best is allowed only if it clears nothing, and is no milder."""
    code = EXIT_CODES[stored]
    if stored != best and (code == 0 or worst_exit_code([code, EXIT_CODES[best]]) != code):
        yield path, stored, best


def _mismatch(path: str, stored: Any, counted: Any) -> Mismatches:
    numbers = isinstance(stored, float | int) and isinstance(counted, float)
    if stored != counted and not (
        numbers and math.isclose(stored, counted, rel_tol=1e-9, abs_tol=1e-9)
    ):
        yield path, stored, counted
