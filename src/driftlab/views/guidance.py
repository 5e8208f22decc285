"""The headline and the next step, which follow from the verdict. Every view takes them from here.

None holds text of the user's, so each is safe as Markdown.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from driftlab.analysis.alerts import ALERTS
from driftlab.analysis.ceilings import ACCURACY_DROP, LATENCY, expects_a_difference
from driftlab.analysis.metrics import leading_level
from driftlab.analysis.shapes import Comparison, GateCheck, Summary
from driftlab.analysis.sweep import Sweep
from driftlab.analysis.verdicts import ALL_CLEAR
from driftlab.errors import PromptTooLongError
from driftlab.phrases import count_of, percent
from driftlab.sameness.kinds import KIND_NAMES, KINDS
from driftlab.sameness.levels import ANSWER, BY_NAME, OUTPUT

VERDICT_TITLES = {
    "error": "Stopped by an error",
    "fail": "Gate failed",
    "changed": "Changed",
    "interrupted": "Interrupted",
    "incomplete": "Incomplete",
    "not_measurable": "Not measurable",
    "inconclusive": "Inconclusive",
    "no_change_detected": "No change detected",
    "identical": "Identical",
    "pass": "Gate passed",
    "drift": "Replies differ",
    "possibly_cached": "A cache may be answering",
    "no_drift_observed": "No drift observed",
}
_KEEP_WATCH = "Keep the baseline, and repeat this check on a schedule."
_NEXT_STEPS = {
    "error": "Fix the error. If the requests stay as they are, finish with `driftlab resume`.",
    "fail": "Read the cases below the gate's minimum, worst first. Fix them, and measure again.",
    "changed": "Review the cases that changed. Only if they are fine, make this run the baseline.",
    "interrupted": "Finish the run with `driftlab resume`.",
    "incomplete": "Make the missing calls with `driftlab resume` before relying on these numbers.",
    "not_measurable": "Find why some cases lack two usable replies; the warnings name them.",
    "inconclusive": "See why it is not settled, put that right, and measure again.",
    "no_change_detected": _KEEP_WATCH,
    "identical": _KEEP_WATCH,
    "pass": "Keep this run as the `baseline=` for later checks.",
    "drift": "Read the differences, worst first.",
    "possibly_cached": "Switch off the response cache, and measure again.",
    "no_drift_observed": "Keep this run as the `baseline=` for later checks.",
}
_READ_THEM = "Read the replies before you rely on this: steady is not the same as right."
_PARTED_BY = {"model": "the model's reply", "tool": "a tool's result", "user": "the user's words"}
_CAUSE_NAMES = {
    "sampling": "random sampling",
    "prompt_cache": "the server's prompt cache",
    "concurrency": "load from other requests",
    "backend": "several backends",
    "response_cache": "a cache replaying responses",
    "unexplained": "a cause outside these experiments",
}


def headline(summary: Summary) -> str:
    """What decided the verdict, then any sign of a broken workflow, then what was measured."""
    trials, cases, comparison = summary["trials"], summary["cases"], summary["comparison"]
    parts = [_gate_sentence(check) for check in _deciding_checks(summary)[:1]]
    if comparison and comparison["verdict"] in ("changed", "inconclusive"):
        leads = summary["verdict"] == "changed"
        parts.insert(0 if leads else len(parts), _comparison_sentence(comparison))
    if trials["failed"]:
        parts.append(f"{trials['failed']:,} of {trials['planned']:,} trials failed.")
    if unmeasured := sum(bool(case["unmeasurable"]) for case in cases):
        parts.append(
            f"Agreement could not be measured in {unmeasured} of {count_of(len(cases), 'case')}."
        )
    if summary["replayed_cases"]:
        parts.append("A cache may be answering.")
    parts += [ALERTS[alert] for alert in summary["alerts"]]
    if unmeasured < len(cases):
        parts.append(_agreement_sentence(summary, "measured " * bool(unmeasured)))
    parts += _fault_sentence(summary)
    if (accuracy := summary["metrics"]["accuracy"]) is not None and "all_wrong" not in summary[
        "alerts"
    ]:
        parts.append(f"{percent(accuracy)} of replies gave the expected answer.")
    return " ".join(parts)


def next_step(summary: Summary) -> str:
    verdict, comparison = summary["verdict"], summary["comparison"]
    if "cut_off" in summary["alerts"]:
        return "Check whether the writes that were cut off took effect, and start a new run."
    if "out_of_steps" in summary["alerts"] and verdict not in ("fail", "changed", "incomplete"):
        return "Read the paths that never end. If they only need room, raise `task.max_steps`."
    if verdict == "incomplete" and summary["imported"]:
        return "Log the failed calls again before relying on these numbers."
    if verdict == "incomplete" and any(PromptTooLongError.CAUSE in w for w in summary["warnings"]):
        return "Shorten or remove the prompts that are too long, and start a new run."
    if summary["replayed_cases"] and verdict in (*ALL_CLEAR, "drift", "inconclusive"):
        return _NEXT_STEPS["possibly_cached"]
    deciding = _deciding_checks(summary) or (summary["gate"]["checks"] if summary["gate"] else [])
    if (
        expects_a_difference(deciding)
        and verdict in ("pass", "fail", "inconclusive")
        and not summary["alerts"]
    ):
        return _switch_step(deciding, verdict)
    if verdict == "fail" and all(check["metric"] == LATENCY for check in deciding):
        return "Find what is slow: the trials' times are in `trace.jsonl`."
    if verdict == "inconclusive":
        checks = _deciding_checks(summary)
        if (
            "truncated" in summary["alerts"]
            and checks
            and not any(c["repeats_needed"] for c in checks)
        ):
            return "Raise `max_tokens`, or accept cut replies with `gate.allow_truncated=true`."
        if needed := max((check["repeats_needed"] or 0 for check in checks), default=0):
            return f"Run again with `repeats={needed}` to settle the gate."
        return (
            comparison_next_step(comparison) if comparison and not checks else _NEXT_STEPS[verdict]
        )
    if summary["alerts"] and verdict in (*ALL_CLEAR, "drift"):
        return (
            "Raise `max_tokens`, and measure again."
            if summary["alerts"] == ["truncated"]
            else _READ_THEM
        )
    if verdict == "drift" and summary["hint"]:
        return summary["hint"]
    if verdict == "no_drift_observed" and summary["labels"].get("concurrency") == 1:
        return "Repeat it under load, with `concurrency=8`, and keep this run as the `baseline=`."
    return _NEXT_STEPS[verdict]


def comparison_next_step(comparison: Comparison) -> str:
    if needed := comparison["repeats_needed"]:
        return f"Record both runs with `repeats={needed}`, and compare again."
    return _NEXT_STEPS[comparison["verdict"]]


def compared_next_step(result: Mapping[str, Any]) -> str:
    """For `compare`, whose verdict may be its gate's."""
    for comparison in result["comparisons"]:
        if comparison["gate"] and comparison["gate"]["verdict"] == result["verdict"]:
            return _switch_step(comparison["gate"]["checks"], result["verdict"])
    return comparison_next_step(
        next(c for c in result["comparisons"] if c["verdict"] == result["verdict"])
    )


def _switch_step(checks: Sequence[GateCheck], verdict: str) -> str:
    if verdict == "fail":
        lost = any(c["verdict"] == "fail" and c["metric"] == ACCURACY_DROP for c in checks)
        return "Do not switch yet. " + (
            "Read the cases that regressed." if lost else "It is too slow."
        )
    if verdict == "pass":
        return "The switch is within your limits. Read any cases that regressed before you make it."
    return (
        "The switch is not shown to be safe. See why, add cases if that is all, and measure again."
    )


def sweep_headline(sweep: Sweep) -> str:
    jobs = count_of(len(sweep.rows) + len(sweep.stopped) + len(sweep.missing), "job")
    verdicts = Counter(row.summary["verdict"] for row in sweep.rows)
    parts = []
    if found := sweep.contradictions:
        parts.append(
            f"Jobs contradict each other on {count_of(len(found), 'case')}: each keeps to its "
            f"answer, and they differ in {KIND_NAMES[found[0].kind]}."
        )
    parts += [f"{len(sweep.missing)} of {jobs} are missing."] if sweep.missing else []
    parts += [f"{len(sweep.stopped)} of {jobs} stopped early."] if sweep.stopped else []
    parts += [
        f"{title}: {verdicts[verdict]} of {jobs}."
        for verdict, title in VERDICT_TITLES.items()
        if verdicts[verdict]
    ]
    alerts = dict.fromkeys(alert for row in sweep.rows for alert in row.summary["alerts"])
    return " ".join([*parts, *(ALERTS[alert] for alert in alerts)])


def sweep_next_step(sweep: Sweep) -> str:
    if sweep.missing:
        return "Add the bundles of the missing jobs, or finish the sweep with `driftlab resume`."
    if sweep.stopped:
        return _NEXT_STEPS["error"]
    if sweep.verdict == "drift" and (sweep.contradictions or sweep.apart):
        return "Read where the jobs part, and test them against each other with `driftlab compare`."
    worst = [row.summary for row in sweep.rows if row.summary["verdict"] == sweep.verdict]
    flawed = [summary for summary in worst if summary["alerts"] or summary["replayed_cases"]]
    return next_step((flawed or worst)[0]).replace("this run", "the job that matches production")


def diagnosis_headline(diagnosis: Mapping[str, Any]) -> str:
    if causes := [_CAUSE_NAMES[finding["cause"]] for finding in diagnosis["findings"]]:
        return f"The evidence is consistent with {', and with '.join(causes)}."
    if diagnosis["verdict"] != "no_drift_observed":
        return "No cause was found, but replies are missing, so this does not show stability."
    return "No reply differed in any experiment."


def diagnosis_next_steps(diagnosis: Mapping[str, Any]) -> list[str]:
    steps = [finding["remedy"] for finding in diagnosis["findings"]]
    if diagnosis["verdict"] not in ("drift", "no_drift_observed"):
        return ["Find why replies are missing, in the warnings, and diagnose again.", *steps]
    return steps or [
        "Record a `baseline=` with `driftlab run`, and check against it on a schedule."
    ]


def _fault_sentence(summary: Summary) -> list[str]:
    pairs = Counter(summary.get("parted_by", {}))
    shares = [
        f"{_PARTED_BY[cause]} in {percent(count / pairs.total())}"
        for cause, count in pairs.most_common()
    ]
    return [f"Where two trials part, it is first {' and '.join(shares)} of pairs."] if pairs else []


def _deciding_checks(summary: Summary) -> list[GateCheck]:
    gate = summary["gate"]
    if not gate or gate["verdict"] == "pass":
        return []
    return [check for check in gate["checks"] if check["verdict"] == gate["verdict"]]


def _gate_sentence(check: GateCheck) -> str:
    name = f"`{check['metric']}`" + (" of one case" if check["case_id"] else "")
    name += " of one segment" if "segment" in check else ""
    if "maximum" in check:
        shown = percent if check["metric"] == ACCURACY_DROP else "{:,.0f} ms".format
        most = shown(check["maximum"])
        if check["verdict"] == "fail":
            return f"The gate failed: {name} is {shown(check['value'])}, above {most}."
        return f"The gate is not settled: {name} is not shown to stay within {most}."
    minimum = percent(check["minimum"])
    if check["verdict"] == "fail":
        return f"The gate failed: {name} is {percent(check['value'])}, below {minimum}."
    return f"The gate is not settled: {name} is not shown to reach {minimum}."


def _comparison_sentence(comparison: Comparison) -> str:
    if comparison["verdict"] != "changed" or not (test := comparison["test"]):
        return "The comparison with the baseline is not settled."
    moved = [
        f"`{name}` went from {percent(rate['baseline'])} to {percent(rate['candidate'])}"
        for name, rate in test["rates"].items()
        if rate["significant"]
    ]
    levels = [
        name for name, level in test["levels"].items() if level["significant"] and level["counted"]
    ]
    moved += [
        f"the {BY_NAME[name].noun if name in BY_NAME else name} changed" for name in levels[:1]
    ]
    return f"Against the baseline, {', and '.join(moved)}."


def _agreement_sentence(summary: Summary, measured: str) -> str:
    metrics, cases = summary["metrics"], summary["cases"]
    lead = leading_level(metrics)
    if not (varying := [case["divergence"] for case in cases if case["divergence"]]):
        same = f"Each {measured}case gave the same text every time"
        rate = metrics[lead.metric]
        return (
            f"{same}."
            if lead is OUTPUT
            else f"{same}, and the same {lead.noun} {percent(rate)} of the time."
        )
    worst = max((found["kind"] for found in varying), key=KINDS.index)
    beside = OUTPUT if lead is not OUTPUT else ANSWER
    rates = (
        f"Two replies to one case had the same {lead.noun} {percent(metrics[lead.metric])} of the "
        f"time, and the same {beside.noun} {percent(metrics[beside.metric])}."
    )
    kinds = [worst]
    if worst == "empty":  # which must not hide what the other replies say
        forks = (fork["kind"] for found in varying for fork in found["forks"])
        kinds += [
            kind
            for kind in sorted(set(forks), key=KINDS.index)[-1:]
            if kind in ("figure", "citation")
        ]
    differed = (
        f"Replies differed in {len(varying)} of {count_of(len(cases), 'case')}; the worst "
        f"difference is {', and then '.join(KIND_NAMES[kind] for kind in kinds)}."
    )
    return f"{differed} {rates}" if lead is OUTPUT else f"{rates} {differed}"
