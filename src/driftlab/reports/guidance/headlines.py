"""The headline of each result, which starts with what decided the verdict."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from driftlab.core.phrases import count_of, percent
from driftlab.reports.guidance.caveats import diagnosis_caveats
from driftlab.reports.sentences import divergence_causes, worst_checks
from driftlab.reports.wording.doubts import ALERTS
from driftlab.reports.wording.fields import score_text
from driftlab.reports.wording.review import corrected_sentences
from driftlab.reports.wording.sensitivity import sensitivity_caveats
from driftlab.scoring.kinds import KIND_NAMES, KINDS
from driftlab.scoring.level import Level
from driftlab.scoring.levels import ANSWER, OUTPUT, leading_level, noun_of
from driftlab.stats.counting.metric_names import undecided_share
from driftlab.stats.counting.review import corrected_metric
from driftlab.stats.counting.summary_types import Comparison, GateCheck, Summary
from driftlab.stats.counting.upper_limits import FLIPPING_CASES, LATENCY, SCORE_SD
from driftlab.stats.counting.verdicts import ALL_CLEAR
from driftlab.stats.criteria import MOSTLY_UNDECIDED
from driftlab.stats.permutation import SIGNIFICANCE
from driftlab.stats.sweep import Sweep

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
CAUSE_NAMES = {
    "sampling": "random sampling",
    "prompt_cache": "the server's prompt cache",
    "concurrency": "load from other requests",
    "backend": "several backends",
    "response_cache": "a cache replaying responses",
    "unexplained": "a cause outside these experiments",
}


def headline(summary: Summary) -> str:
    """Say what decided a run's verdict, then any alerts, then what was measured."""
    cases, metrics, parts = summary["cases"], summary["metrics"], _verdict_sentences(summary)
    if (unmeasured := sum(bool(case["unmeasurable"]) for case in cases)) < len(cases):
        found = _agreement_sentence(summary, "measured " * bool(unmeasured))
        within = f"Within this run, {found[0].lower()}{found[1:]}"
        parts.append(within if summary["comparison"] else found)
    parts += divergence_causes(summary)
    accuracy, is_corrected = metrics["accuracy"], corrected_metric("accuracy") in metrics
    if accuracy is not None and not is_corrected and "all_wrong" not in summary["alerts"]:
        parts.append(_accuracy_sentence(accuracy, undecided_share(metrics, "accuracy")))
    return " ".join(parts)


def short_headline(summary: Summary) -> str:
    """Return the `headline` without its rates, for a view that has those in a table."""
    parts, cases = _verdict_sentences(summary), summary["cases"]
    is_judged = parts and (summary["gate"] or summary["comparison"])
    if summary["varying_cases"] and not is_judged:
        parts.append(_differed_sentence(summary))
    elif not parts and not any(case["unmeasurable"] for case in cases):
        parts.append("Each case gave the same text every time.")
    return " ".join(parts)


def _verdict_sentences(summary: Summary) -> list[str]:
    trials, cases, comparison = summary["trials"], summary["cases"], summary["comparison"]
    metrics = summary["metrics"]
    parts = [_gate_sentence(check) for check in deciding_checks(summary)[:1]]
    if comparison:
        leads = summary["verdict"] == "changed"
        parts.insert(0 if leads else len(parts), _comparison_sentence(comparison))
    if summary["gate"] and summary["verdict"] in ALL_CLEAR:
        parts.insert(0, _passed_sentence(summary["gate"]["checks"]))
    if summary.get("error"):
        parts = ["A setting names a field that no reply has."]
    parts += sensitivity_caveats(summary)
    if trials["failed"]:
        parts.append(f"{trials['failed']:,} of {trials['planned']:,} trials failed.")
    if unmade := trials["planned"] - trials["ok"] - trials["empty"] - trials["failed"]:
        parts.append(f"{unmade:,} of {trials['planned']:,} trials are not made yet.")
    parts += corrected_sentences(metrics)
    if unmeasured := sum(bool(case["unmeasurable"]) for case in cases):
        parts.append(
            f"Agreement could not be measured in {unmeasured} of {count_of(len(cases), 'case')}."
        )
    if summary["replayed_cases"]:
        parts.append("A cache may be answering.")
    return parts + [ALERTS[alert] for alert in summary["alerts"]]


def sweep_headline(sweep: Sweep) -> str:
    jobs = count_of(len(sweep.rows) + len(sweep.stopped) + len(sweep.missing), "job")
    verdicts = Counter(row.summary["verdict"] for row in sweep.rows)
    parts = []
    if found := sweep.contradictions:
        parts.append(
            f"Jobs contradict each other on {count_of(len(found), 'case')}: each keeps to its "
            f"answer, and they differ in {KIND_NAMES[found[0].kind]}."
        )
    if sweep.undecided:
        cases = count_of(len(sweep.undecided), "case")
        parts.append(f"On {cases}, it is undecided whether the jobs give the same answer.")
    parts += [f"{len(sweep.missing)} of {jobs} are missing."] if sweep.missing else []
    parts += [f"{len(sweep.stopped)} of {jobs} did not finish."] if sweep.stopped else []
    lead = len(parts) + 1
    parts += [
        f"{title}: {verdicts[verdict]} of {jobs}."
        for verdict, title in VERDICT_TITLES.items()
        if verdicts[verdict]
    ]
    worst = [row.summary for row in sweep.rows if row.summary["verdict"] == sweep.verdict]
    for summary in worst[:1]:
        why = [_gate_sentence(check) for check in deciding_checks(summary)[:1]]
        if sweep.verdict == "changed" and summary["comparison"]:
            why = [_comparison_sentence(summary["comparison"])]
        where = "In that job" if len(worst) == 1 else "In the first of those jobs"
        parts[lead:lead] = [f"{where}, {reason[0].lower()}{reason[1:]}" for reason in why]
    if sweep.unlike_first and not found:
        parts.append("Jobs that sent the same requests got different replies.")
    if sweep.verdict != "possibly_cached" and any(r.summary["replayed_cases"] for r in sweep.rows):
        parts.append("A cache may be answering.")
    parts += [said for row in sweep.rows for said in sensitivity_caveats(row.summary)][:1]
    alerts = dict.fromkeys(alert for row in sweep.rows for alert in row.summary["alerts"])
    return " ".join([*parts, *(ALERTS[alert] for alert in alerts)])


def diagnosis_verdict(diagnosis: Mapping[str, Any]) -> str:
    """Return the verdict for the title. A response cache is a cause that makes no reply differ."""
    causes = [finding["cause"] for finding in diagnosis["findings"]]
    cached = diagnosis["verdict"] == "drift" and causes == ["response_cache"]
    return "possibly_cached" if cached else str(diagnosis["verdict"])


def diagnosis_headline(diagnosis: Mapping[str, Any]) -> str:
    return " ".join([_causes_sentence(diagnosis), *diagnosis_caveats(diagnosis)])


def _causes_sentence(diagnosis: Mapping[str, Any]) -> str:
    whole = diagnosis["verdict"] in ("drift", "no_drift_observed")
    if causes := [CAUSE_NAMES[finding["cause"]] for finding in diagnosis["findings"]]:
        gaps = "" if whole else "Replies are missing, so a cause may be too. "
        return f"{gaps}The evidence is consistent with {', and with '.join(causes)}."
    if not whole:
        return "No cause was found, but replies are missing, so this does not show stability."
    if hidden := [CAUSE_NAMES[finding["cause"]] for finding in diagnosis["hidden"]]:
        return f"No reply differed, but log-probabilities moved with {', and with '.join(hidden)}."
    return "No reply differed in any experiment."


def deciding_checks(summary: Summary) -> list[GateCheck]:
    gate = summary["gate"]
    if not gate or gate["verdict"] == "pass":
        return []
    return [check for check in worst_checks(gate) if check["verdict"] == gate["verdict"]]


def _passed_sentence(checks: Sequence[GateCheck]) -> str:
    limits = dict.fromkeys(
        f"`{check['metric']}` is shown to {_aim(check)}" + " in every case" * bool(check["case_id"])
        for check in checks
    )
    scope = ", in every segment too" if any("segment" in check for check in checks) else ""
    return f"The gate passed: {', and '.join(limits)}{scope}."


def _aim(check: GateCheck) -> str:
    if "maximum" in check:
        return f"stay within {_amount(check, check['maximum'])}"
    return f"reach {percent(check['minimum'])}"


def _amount(check: GateCheck, value: float | None) -> str:
    if check["metric"] in (SCORE_SD, FLIPPING_CASES):
        return score_text(value).removesuffix(".0")
    return f"{value:,.0f} ms" if check["metric"] == LATENCY else percent(value)


def _gate_sentence(check: GateCheck) -> str:
    metric = corrected_metric(check["metric"]) if check.get("corrected") else check["metric"]
    name = f"`{metric}`" + (" of the worst case" if check["case_id"] else "")
    name += " of the worst field" if "field" in check else ""
    name += " in the worst segment" if "segment" in check else ""
    if check["verdict"] != "fail":
        return f"The gate is not settled: {name} is not shown to {_aim(check)}."
    if "form" in check and (check["low"] or 0) <= check["maximum"]:
        return "The gate failed: a perturbation shifts the outcomes."
    side = "above" if "maximum" in check else "below"
    limit = _amount(check, check.get("maximum", check["minimum"]))
    return f"The gate failed: {name} is {_amount(check, check['value'])}, {side} {limit}."


def _comparison_sentence(comparison: Comparison) -> str:
    if comparison["verdict"] == "identical":
        return "Every reply is the same as in the baseline."
    if comparison["verdict"] == "no_change_detected":
        return "Against the baseline, no change that counts was detected."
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
    moved += [f"the {noun_of(name)} changed" for name in levels[:1]]
    if fields := sum(f["significant"] and f["counted"] for f in comparison.get("fields", ())):
        moved.append(f"{count_of(fields, 'field')} changed")
    if (score := comparison.get("score")) and score["significant"] and score["counted"]:
        moved.append("the scores moved")
    elif score and score.get("sd_p_value", 1) <= SIGNIFICANCE and score["counted"]:
        moved.append("the spread of the scores changed")
    return f"Against the baseline, {', and '.join(moved)}."


def _agreement_sentence(summary: Summary, measured: str) -> str:
    metrics, cases = summary["metrics"], summary["cases"]
    lead = leading_level(metrics)
    if not any(case["divergence"] for case in cases):
        same = f"Each {measured}case gave the same text every time"
        rate = f", and the same {lead.noun} {percent(metrics[lead.metric])} of the time"
        return f"{same}." if lead is OUTPUT else f"{same}{rate}."
    beside = OUTPUT if lead is not OUTPUT else ANSWER
    is_corrected = beside is ANSWER and corrected_metric(ANSWER.metric) in metrics
    rates = _rates_sentence(metrics, lead, *[beside] * (not is_corrected))
    differed = _differed_sentence(summary)
    return f"{differed} {rates}" if lead is OUTPUT else f"{rates} {differed}"


def _differed_sentence(summary: Summary) -> str:
    varying = [case["divergence"] for case in summary["cases"] if case["divergence"]]
    kinds = [max((found["kind"] for found in varying), key=KINDS.index)]
    if kinds == ["empty"]:  # which must not hide what the other replies say
        forks = (fork["kind"] for found in varying for fork in found["forks"])
        kinds += {*sorted(forks, key=KINDS.index)[-1:]} & {"figure", "citation"}
    return (
        f"Replies differed in {len(varying)} of {count_of(len(summary['cases']), 'case')}; the "
        f"worst difference is {', and then '.join(KIND_NAMES[kind] for kind in kinds)}."
    )


def _rates_sentence(metrics: Mapping[str, float | None], *levels: Level) -> str:
    """A level whose pairs are mostly undecided gets no figure, which would read as disagreement."""
    undecided = {level: undecided_share(metrics, level.metric) for level in levels}
    first, *others = (
        (level.noun, percent(metrics[level.metric]))
        for level in levels
        if undecided[level] <= MOSTLY_UNDECIDED
    )
    rest = "".join(f", and the same {noun} {share}" for noun, share in others)
    open_ = "".join(
        f" For {percent(share)} of pairs, it is undecided whether the {level.noun} is the same."
        for level, share in undecided.items()
        if share
    )
    return f"Two replies to one case had the same {first[0]} {first[1]} of the time{rest}.{open_}"


def _accuracy_sentence(accuracy: float, undecided: float) -> str:
    if undecided > MOSTLY_UNDECIDED:
        return f"For {percent(undecided)} of replies, it is undecided whether they are correct."
    rest = f", and {percent(undecided)} are undecided" if undecided else ""
    return f"{percent(accuracy)} of replies gave the expected answer{rest}."
