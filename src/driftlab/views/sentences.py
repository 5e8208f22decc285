"""What a result means, in plain words. Every view says it the same way."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from driftlab.analysis.divergence import KINDS
from driftlab.analysis.summary import Summary
from driftlab.phrases import count_of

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
KIND_NAMES = {
    "format": "white space or format",
    "wording": "wording",
    "citation": "a citation",
    "figure": "a figure",
    "empty": "an empty reply",
    "decision": "the decision",
}
_CAUSE_NAMES = {
    "sampling": "random sampling",
    "prompt_cache": "the server's prompt cache",
    "concurrency": "load from other requests",
    "backend": "several backends",
    "response_cache": "a cache replaying responses",
    "unexplained": "a cause outside these experiments",
}
CHECK_NAMES = {
    "same_request_hashes": "Same request hashes",
    "same_output_hashes": "Same output hashes, in order",
    "same_fingerprints": "Same fingerprints",
}


def percent(share: float | None) -> str:
    """Never rounds to 0% or 100% what is not."""
    if share is None:
        return "n/a"
    if share in (0, 1):
        return f"{share:.0%}"
    return ">99.9%" if share > 0.999 else "<0.1%" if share < 0.001 else f"{share:.1%}"


def number(value: float | None) -> str:
    if value is None:
        return "n/a"
    if value == int(value) and abs(value) > 1:
        return f"{value:,.0f}"
    return "0.999" if 0.999 < value < 1 else f"{value:,.3f}" if abs(value) < 10 else f"{value:,.1f}"


def yes_no(check: bool | None) -> str:
    return "unknown" if check is None else "yes" if check else "no"


def setting(summary: Summary, name: str) -> str:
    value = summary["labels"].get(name)
    if value is None:
        return "not sent" if name in summary["not_sent"] else "provider default"
    return f"{value:g}" if isinstance(value, float) else str(value)


def tested(summary: Summary) -> str:
    labels, cases = summary["labels"], count_of(len(summary["cases"]), "case")
    if summary["imported"]:
        group = ", ".join(f"{key} {value}" for key, value in labels.items())
        replies = count_of(summary["trials"]["planned"], "logged reply")
        return (
            f"{replies} to {cases}, imported{f' ({group})' if group else ''}. No model was called."
        )
    load = "one call at a time"
    if labels["concurrency"] > 1:
        load = f"{labels['concurrency']} calls at a time ({summary['peak_in_flight']} reached)"
    return (
        f"{labels['model']} on {labels['provider']}, {labels['task_type']} task: {cases}, "
        f"each sent {labels['repeats']} times, {load}. "
        f"Temperature: {setting(summary, 'temperature')}. Seed: {setting(summary, 'seed')}."
    )


def headline(summary: Summary) -> str:
    """Holds no text of the user's, so it is safe as Markdown."""
    metrics, trials, cases = summary["metrics"], summary["trials"], summary["cases"]
    measured = [case for case in cases if not case["unmeasurable"]]
    kinds = Counter(case["divergence"]["kind"] for case in cases if case["divergence"])
    parts = []
    if trials["failed"]:
        parts.append(f"{trials['failed']:,} of {trials['planned']:,} trials failed.")
    if len(measured) < len(cases):
        parts.append(
            f"{len(cases) - len(measured)} of {count_of(len(cases), 'case')} could not be measured."
        )
    if kinds:
        worst = max(kinds, key=KINDS.index)
        parts.append(
            f"Replies differed in {kinds.total()} of {count_of(len(cases), 'case')}; the worst "
            f"difference is {KIND_NAMES[worst]}. Two replies to one case had the same text "
            f"{percent(metrics['agreement'])} of the time, and the same answer "
            f"{percent(metrics['answer_agreement'])}."
        )
    elif measured:
        parts.append(f"Each {'measured ' if parts else ''}case gave the same text every time.")
    if metrics["accuracy"] is not None:
        parts.append(f"{percent(metrics['accuracy'])} of replies gave the expected answer.")
    return " ".join(parts)


def certainty(summary: Summary) -> str:
    metrics = summary["metrics"]
    if metrics["agreement"] is None:
        return "There is no evidence either way: no case has two replies, one of them with text."
    text = (
        f"For these cases, the true agreement lies between {percent(metrics['agreement_low'])} and "
        f"{percent(metrics['agreement_high'])} (95% interval)."
    )
    if summary["replayed_cases"]:
        return f"Not at all, while a cache may be answering. {text}"
    return text + (
        " Only more repeats can raise the lower end." if metrics["agreement"] == 1 else ""
    )


def next_step(summary: Summary) -> str:
    gate, comparison = summary["gate"], summary["comparison"]
    if summary["trials"]["failed"] and not summary["imported"]:
        return "Make the failed calls with `driftlab resume` before relying on these numbers."
    if any(case["unmeasurable"] for case in summary["cases"]):
        return "Find why some cases have no usable replies; the warnings name them."
    if summary["replayed_cases"]:
        return "Switch off the response cache, and measure again."
    if comparison and comparison["verdict"] == "changed":
        return "Review the cases that changed. If they are fine, make this run the baseline."
    if gate and gate["verdict"] == "inconclusive":
        needed = max(check["repeats_needed"] or 0 for check in gate["checks"])
        return (
            f"Run again with `repeats={needed}` to settle the gate."
            if needed
            else "See why the gate is open, below."
        )
    if summary["varying_cases"]:
        return summary["hint"] or "Read the differences below, worst first."
    if summary["labels"].get("concurrency") == 1:
        return "Repeat it under load, with `concurrency=8`, and keep this run as the `baseline=`."
    return "Keep this run as the `baseline=` for later checks."


def remedy_tried(tried: Mapping[str, Any]) -> str:
    settings = " ".join(f"{key}={str(value).lower()}" for key, value in tried["settings"].items())
    result = "no drift was seen" if tried["confirmed"] else "it is not confirmed"
    return (
        f"Tried `{settings}` on {tried['replies_after']} fresh calls: agreement went from "
        f"{percent(tried['agreement_before'])} to {percent(tried['agreement_after'])}, so {result}."
    )


def sensitivity(diagnosis: Mapping[str, Any]) -> str:
    what = {
        "unexplained": "any variation in {} of replies",
        "concurrency": "load that changes {} of replies",
        "prompt_cache": "a cache that changes {} of cold calls",
    }
    effects = [
        what[cause].format(f"{share:.1%}") for cause, share in diagnosis["smallest_effect"].items()
    ]
    return f"Four times in five, this budget finds {'; '.join(effects)}." if effects else ""


def diagnosis_headline(diagnosis: Mapping[str, Any]) -> str:
    if causes := [_CAUSE_NAMES[finding["cause"]] for finding in diagnosis["findings"]]:
        return f"The evidence is consistent with {', and with '.join(causes)}."
    if diagnosis["verdict"] != "no_drift_observed":
        return "No cause was found, but replies are missing, so this does not show stability."
    return "No reply differed in any experiment."
