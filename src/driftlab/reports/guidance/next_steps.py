"""What to do next, for each verdict."""

from collections.abc import Mapping, Sequence
from typing import Any

from driftlab.core.errors import PromptTooLongError
from driftlab.core.phrases import count_of
from driftlab.reports.guidance.caveats import (
    comparison_caveats,
    diagnosis_caveats,
    history_caveats,
    jobs_needing_review,
    run_caveats,
)
from driftlab.reports.guidance.headlines import deciding_checks
from driftlab.reports.results.gate import TOO_MUCH_UNDECIDED, WOULD_FAIL, WOULD_SETTLE
from driftlab.reports.wording.doubts import HOW_TO_DECIDE
from driftlab.reports.wording.findings import decision_flips
from driftlab.stats.alerts import blocking_alerts
from driftlab.stats.counting.gate import FIELD_AGREEMENT
from driftlab.stats.counting.metric_names import names_with
from driftlab.stats.counting.pass_hat import PASS_HATS
from driftlab.stats.counting.review import REVIEWED_METRICS
from driftlab.stats.counting.sensitivity import EXCESS_FLIP_RATE
from driftlab.stats.counting.summary_types import Comparison, GateCheck, Summary
from driftlab.stats.counting.upper_limits import (
    ACCURACY_DROP,
    FLIPPING_CASES,
    LATENCY,
    expects_a_difference,
)
from driftlab.stats.counting.verdicts import ALL_CLEAR
from driftlab.stats.sweep import Sweep
from driftlab.stats.variants import is_always_wrong

_KEEP_WATCH = "Keep the baseline, and repeat this check on a schedule."
_NEXT_STEPS = {
    "error": "Fix the error. If the requests stay as they are, finish with `driftlab resume`.",
    "fail": "Read the cases below the gate's minimum, worst first. Fix them, and measure again.",
    "changed": (
        "Review the cases that changed. Only if they are fine, make the new run the baseline."
    ),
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
_KEEP = "keep this run as the `baseline=`."
_READ_THEM = "Read the replies before you rely on this: steady is not the same as right."
_READ_ITS_REPORT = "Read the {}'s own report before you rely on this: it has a fault of its own."


def next_step(summary: Summary) -> str:
    verdict, comparison = summary["verdict"], summary["comparison"]
    if summary.get("error"):
        return "Correct the setting. `driftlab rescore` scores this bundle again, with no call."
    if "cut_off" in summary["alerts"]:
        return (
            "Check whether the writes that were cut off took effect. Then have new trials take "
            "their place, with `driftlab resume --replace-cut-off`."
        )
    if verdict == "incomplete" and summary.get("rescored_from") and not summary["imported"]:
        return "Finish the first run with `driftlab resume`, and score it again."
    if verdict == "incomplete" and summary["labels"].get("provider") == "python":
        return (
            "Make the missing calls before relying on these numbers: with `driftlab resume`, or "
            "for `measure` with its `resume=`."
        )
    if "out_of_steps" in summary["alerts"] and verdict not in ("fail", "changed", "incomplete"):
        return "Read the paths that never end. If they only need room, raise `task.max_steps`."
    if verdict == "incomplete" and summary["imported"]:
        return "Log the failed calls again before relying on these numbers."
    if verdict == "incomplete" and any(PromptTooLongError.CAUSE in w for w in summary["warnings"]):
        return "Shorten or remove the prompts that are too long, and start a new run."
    if summary["replayed_cases"] and verdict in (*ALL_CLEAR, "drift", "inconclusive"):
        return _NEXT_STEPS["possibly_cached"]
    blocking = [alert for alert in blocking_alerts(summary) if alert != "truncated"]
    if blocking and verdict == "inconclusive":
        allowed = f"`gate.allow_alerts=[{','.join(blocking)}]`"
        return f"Read the replies, and put the alert right. If it is intended, set {allowed}."
    deciding = deciding_checks(summary) or (summary["gate"]["checks"] if summary["gate"] else [])
    if (
        expects_a_difference(deciding, comparison)
        and verdict in ("pass", "fail", "inconclusive")
        and not blocking_alerts(summary)
    ):
        return _switch_step(deciding, verdict)
    if verdict == "changed" and _is_flawed(summary):
        return "Review the cases that changed, and the warnings: this run is no fit baseline."
    if verdict == "fail" and all(check["metric"] == LATENCY for check in deciding):
        return "Find what is slow: the trials' times are in `trace.jsonl`."
    if (step := _sensitivity_step(summary)) and verdict in (*ALL_CLEAR, "drift"):
        return step
    if verdict == "fail" and all("maximum" in check for check in deciding):
        return "Read the cases that the gate names, worst first. Fix them, and measure again."
    if verdict == "inconclusive":
        checks = deciding_checks(summary)
        repeats_help = any(check["repeats_needed"] for check in checks)
        if "truncated" in summary["alerts"] and checks and not repeats_help:
            return "Raise `max_tokens`, or accept cut replies with `gate.allow_truncated=true`."
        if labels := max((check.get("labels_needed", 0) for check in checks), default=0):
            return (
                f"Label about {count_of(labels, 'more item')}, first any that were skipped. "
                "`driftlab review` with a larger `--sample` keeps the labels so far."
            )
        blind = [c["metric"] for c in checks if TOO_MUCH_UNDECIDED in c["reason"]]
        if blind[:1] == [FIELD_AGREEMENT]:
            return "Leave free text out with `task.ignore_fields`, or gate the fields by name."
        if blind and blind[0] in REVIEWED_METRICS.values():
            return f"{HOW_TO_DECIDE} Or have people label a sample, with `driftlab review`."
        if blind and blind[0] in (
            *names_with().gated,
            *PASS_HATS,
            FLIPPING_CASES,
            EXCESS_FLIP_RATE,
        ):
            return HOW_TO_DECIDE
        if blind:
            return (
                "Have your level or check decide more replies. If it raised, a warning says where."
            )
        if any(WOULD_FAIL in check["reason"] for check in checks):
            return "At this rate, more evidence would fail the gate. Fix the worst cases first."
        if any(f"cases {WOULD_SETTLE}" in check["reason"] for check in checks):
            return "Add cases: more repeats of these cannot settle the gate."
        if needed := _repeats_needed(summary):
            return f"Run again with `repeats={needed}` to settle the gate."
        return (
            comparison_next_step(comparison) if comparison and not checks else _NEXT_STEPS[verdict]
        )
    if summary["alerts"] and verdict in (*ALL_CLEAR, "drift"):
        if summary["alerts"] == ["truncated"]:
            return "Raise `max_tokens`, and measure again."
        if verdict != "drift":
            return _READ_THEM
        if "all_wrong" in summary["alerts"]:
            return "Set a reply beside its expected answer. Correct the one that is wrong."
        return "Put the alert right before you read the differences."
    is_gated = any(check["metric"] == FLIPPING_CASES for check in deciding)
    if verdict == "pass" and decision_flips(summary) and not is_gated:
        return (
            "Read the cases that flipped, or gate them with `gate.max_flipping_cases`. "
            f"If you accept them, {_KEEP}"
        )
    if verdict in ("pass", "no_drift_observed") and summary["metrics"]["accuracy"] not in (None, 1):
        return f"Read the replies that missed the expected answer. If you accept them, {_KEEP}"
    if verdict == "drift" and any(map(is_always_wrong, summary["cases"])):
        return "Read the cases that are always wrong, and then the differences."
    if verdict == "drift" and summary["hint"]:
        return summary["hint"]
    if verdict == "no_drift_observed" and summary["labels"].get("concurrency") == 1:
        return f"Repeat it under load, with `concurrency=8`, and {_KEEP}"
    return _NEXT_STEPS[verdict]


def comparison_next_step(comparison: Comparison) -> str:
    if needed := comparison["repeats_needed"]:
        return f"Record both runs with `repeats={needed}`, and compare again."
    return _NEXT_STEPS[comparison["verdict"]]


def compare_command_next_step(result: Mapping[str, Any]) -> str:
    """Return the next step after `driftlab compare`, whose verdict may be its gate's."""
    if comparison_caveats(result) and result["verdict"] in ALL_CLEAR:
        return _READ_ITS_REPORT.format("new run")
    if result["verdict"] == "changed" and any(
        comparison["verdict"] == "changed" and (comparison["doubt"] or run_caveats(run))
        for run, comparison in zip(result["runs"][1:], result["comparisons"], strict=True)
    ):
        return "Review the cases that changed, and each run's own report before any new baseline."
    for comparison in result["comparisons"]:
        if comparison["gate"] and comparison["gate"]["verdict"] == result["verdict"]:
            return _switch_step(comparison["gate"]["checks"], result["verdict"])
    return comparison_next_step(
        next(c for c in result["comparisons"] if c["verdict"] == result["verdict"])
    )


def history_next_step(result: Mapping[str, Any]) -> str:
    verdict, flawed = result["verdict"], history_caveats(result)
    if verdict == "inconclusive":
        return "Put right what is missing, or wait for more checks, before you rely on this."
    if verdict != "changed":
        keep_checking = "Keep checking on the same schedule."
        return _READ_ITS_REPORT.format("latest check") if flawed else keep_checking
    if flawed or result["checks"][-1]["status"] in ("no_evidence", "unconfirmed"):
        return "Review the cases that changed. The latest check is not fit to approve."
    return (
        "Review the cases that changed. If the new replies are fine, approve a recent check with "
        "`driftlab approve`, and start the history there with `--since`."
    )


def sweep_next_step(sweep: Sweep) -> str:
    if sweep.missing:
        return "Add the bundles of the missing jobs, or finish the sweep with `driftlab resume`."
    if sweep.stopped:
        if any(job["verdict"] == "error" for job in sweep.stopped):
            return _NEXT_STEPS["error"]
        return "Finish the sweep with `driftlab resume`."
    worst = [row.summary for row in sweep.rows if row.summary["verdict"] == sweep.verdict]
    if sweep.verdict == "inconclusive" and not worst:
        return (
            "Say what the answer is with `task.answer` or `task.choices`, or give the jobs to "
            "`driftlab compare` with a judge."
        )
    parted = sweep.verdict == "drift" and (sweep.contradictions or sweep.unlike_first)
    if parted or (sweep.contradictions and not worst):
        return "Read where the jobs part, and test them against each other with `driftlab compare`."
    worst = jobs_needing_review(sweep) or worst
    if not worst:  # the jobs differ only from each other
        return _NEXT_STEPS[sweep.verdict]
    step = next_step(max(worst, key=lambda each: (_is_flawed(each), _repeats_needed(each))))
    first = "Read where the jobs contradict each other. " if sweep.contradictions else ""
    return first + step.replace("this run as", "the job that matches production as")


def diagnosis_next_steps(diagnosis: Mapping[str, Any]) -> list[str]:
    steps = [finding["remedy"] for finding in diagnosis["findings"]]
    if diagnosis["verdict"] not in ("drift", "no_drift_observed"):
        return ["Find why replies are missing, in the warnings, and diagnose again.", *steps]
    if diagnosis_caveats(diagnosis):
        return [_READ_THEM, *steps]
    return steps or [
        "Record a `baseline=` with `driftlab run`, and check against it on a schedule."
    ]


def _is_flawed(summary: Summary) -> bool:
    return bool(summary["alerts"] or summary["replayed_cases"] or summary["trials"]["failed"])


def _repeats_needed(summary: Summary) -> int:
    return max((check["repeats_needed"] or 0 for check in deciding_checks(summary)), default=0)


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


def _sensitivity_step(summary: Summary) -> str | None:
    for worst in summary.get("sensitivity", [])[:1]:
        if worst["verdict"] == "undecided":
            return HOW_TO_DECIDE
        if worst["verdict"] == "sensitive":
            return "Read the cases that turned. `gate.max_excess_flip_rate` sets a limit on this."
        if worst["cases"]:
            return "Read the cases that turned. More repeats would tell whether that is chance."
    return None
