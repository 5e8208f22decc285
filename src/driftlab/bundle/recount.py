"""The `metrics` check of formats 2 and 3: count again, from the judgements as recorded.

Only the output level is judged again. Whatever the summary holds is checked, and nothing that it
lacks is demanded. A verdict may be more cautious than the numbers allow, and never more
favourable. So a better rule, a stricter one or a new metric fails no stored bundle.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from driftlab.bundle import layout
from driftlab.bundle.checklist import Checklist
from driftlab.bundle.storage import read_lines, reporting_damage
from driftlab.bundle.stored import JudgementLine, load
from driftlab.core.errors import BundleError
from driftlab.core.hashing import tag_non_finite
from driftlab.core.names import Alert
from driftlab.core.pair_sums import class_sizes
from driftlab.core.records import CaseResult, Judgement, Run
from driftlab.stats.counting.compliance_metrics import compliance_metrics
from driftlab.stats.counting.doubts import Doubt, gate_doubt
from driftlab.stats.counting.gate import evaluate_gate, run_verdict
from driftlab.stats.counting.gate_result import GateResult
from driftlab.stats.counting.metrics import CaseScore, Metrics, score_all_cases
from driftlab.stats.counting.replay import replayed_trials
from driftlab.stats.counting.segments import score_segments, segment_name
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
    cases = (_with_judgements(result, lines[result.case.id], stopping) for result in run.cases)
    run = replace(run, cases=tuple(cases))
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
    elif info.stopping:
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
    for result in run.cases:
        line, variants = lines.get(result.case.id), len(result.variants)
        if not line or any(len(j.classes) != variants for j in line.rules.values()):
            raise BundleError(f"{layout.JUDGEMENTS} does not judge each reply to {result.case.id}")
    return lines


def _with_judgements(result: CaseResult, line: JudgementLine, stopping: bool) -> CaseResult:
    """At the output level, each variant is a class of its own."""
    outputs = [trial.output for trial in result.trials] if stopping else []
    pairs = zip(outputs[::2], outputs[1::2], strict=False)
    output = Judgement(
        classes=tuple(range(len(result.ranked))),
        in_pairs=tuple(first is not None and first == second for first, second in pairs),
    )
    return replace(result, judgements=line.rules | {"output": output}, rulings=line.rulings)


def _summary_mismatches(summary: Summary, run: Run, format_version: int) -> Mismatches:
    info, comparison = run.info, summary["comparison"]
    scores, metrics = score_all_cases(run)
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
    yield from _mismatch("varying_cases", sorted(summary["varying_cases"]), sorted(varying))
    for index, each in enumerate(zip(summary["cases"], run.cases, scores, strict=True)):
        yield from _case_mismatches(f"cases[{index}]", *each)

    segments, listed = score_segments(run, scores), summary.get("segments", [])
    yield from _mismatch("segments", [s["labels"] for s in listed], [s.labels for s in segments])
    for index, (was, now) in enumerate(zip(listed, segments, strict=False)):
        yield from _metric_mismatches(f"segments[{index}].metrics", was["metrics"], now.metrics)

    settings = info.config.get("gate", {})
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
    best_gate = evaluate_gate(settings, metrics, scores, doubt, segments, comparison, run.trials)
    yield from _gate_mismatches(summary["gate"], best_gate)
    # A comparison has its own rule on replies that were cut short.
    if comparison and blocking - {"truncated"}:
        yield from _too_favourable("comparison.verdict", comparison["verdict"], "inconclusive")
    best = run_verdict(run, metrics, bool(replayed), summary["gate"], comparison)
    yield from _too_favourable("verdict", summary["verdict"], best)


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


def _metric_mismatches(path: str, stored: Metrics, counted: Metrics) -> Mismatches:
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


def _check_key(check: Mapping[str, Any]) -> tuple[str, str | None, str, float | None, float | None]:
    """What a check asks: of which metric, case and segment, and with which limits."""
    segment = segment_name(check.get("segment") or {})
    return check["metric"], check["case_id"], segment, check["minimum"], check.get("maximum")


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
