"""Sentences and number formats that every view of a result shares."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from driftlab.core.phrases import clipped, count_of, dollars, percent, some_of
from driftlab.reports.safe_text import distinguishable
from driftlab.reports.wording.fields import (
    describe_score_change,
    describe_spread_change,
    score_text,
)
from driftlab.reports.wording.run_names import shortened
from driftlab.scoring.levels import leading_level, noun_of
from driftlab.stats.counting.metric_names import names_in, undecided_metric, undecided_share
from driftlab.stats.counting.pass_hat import PASS_HATS
from driftlab.stats.counting.review import JUDGE_ACCURACY, REVIEWED_METRICS, corrected_metric
from driftlab.stats.counting.segments import segment_name
from driftlab.stats.counting.sensitivity import EXCESS_FLIP_RATE
from driftlab.stats.counting.summary_types import (
    Comparison,
    FirstDivergence,
    Gate,
    GateCheck,
    InputDifference,
    SegmentSummary,
    Summary,
)
from driftlab.stats.counting.upper_limits import ACCURACY_DROP, FLIPPING_CASES, SCORE_SD

CHECK_NAMES = {
    "same_request_hashes": "Same request hashes",
    "same_output_hashes": "Same output hashes, in order",
    "same_fingerprints": "Same fingerprints",
}
_CASES_NAMED = {
    ACCURACY_DROP: "that regressed",
    SCORE_SD: "above it",
    FLIPPING_CASES: "that flipped",
    EXCESS_FLIP_RATE: "that turned",
}
_INPUT_NAMES = {
    "served_model": "the served model",
    "fingerprint": "the fingerprint",
    "host": "the host",
    "prompt": "the prompt",
    "system_prompt": "the system prompt",
    "corpus_hash": "the corpus",
    "dataset_hash": "the cases",
    "database_hash": "the database",
    "log_hash": "the log",
}
_SCORE_METRICS = ("score_mean", "score_sd", "score_sd_between", "score_icc")
_CORRECTED = tuple(map(corrected_metric, REVIEWED_METRICS.values()))
_NOT_COUNTED = "; not counted at this change_level"
_DIVERGENCE_CAUSES = {
    "model": "the model's reply",
    "tool": "a tool's result",
    "user": "the user's words",
}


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


def describe_setup(summary: Summary) -> str:
    labels, cases = summary["labels"], count_of(len(summary["cases"]), "case")
    if perturbations := summary.get("sensitivity"):
        cases += f" and their forms under {count_of(len(perturbations), 'perturbation')}"
    again = f" Scored again from {first}." if (first := summary.get("rescored_from")) else ""
    if summary["imported"]:
        group = ", ".join(f"{key} {value}" for key, value in labels.items())
        replies = count_of(summary["trials"]["planned"], "logged reply")
        return (
            f"{replies} to {cases}, imported{f' ({group})' if group else ''}. No model was called."
        ) + again
    own = labels["provider"] in ("python", "http")
    times = f"{labels['repeats']} times"
    if (stop := summary.get("stopping")) and stop["rounds"] < stop["ceiling"]:
        times = f"{stop['rounds']} times (it stopped early, of at most {stop['ceiling']})"
    sampling = f" Temperature: {setting(summary, 'temperature')}. Seed: {setting(summary, 'seed')}."
    load = "one call at a time"
    if labels["concurrency"] > 1:
        load = f"{labels['concurrency']} calls at a time ({summary['peak_in_flight']} reached)"
    return (
        (
            f"{labels['model']} on {labels['provider']}, {labels['task_type']} task: {cases}, "
            f"each sent {times}, {load}."
        )
        + ("" if own else sampling)
        + again
    )


def describe_uncertainty(summary: Summary) -> str:
    metrics = summary["metrics"]
    name = leading_level(metrics).metric
    name = name if metrics.get(f"{name}_low") is not None else "agreement"
    corrected = (n for n in _CORRECTED if n in metrics)
    if metrics[name := next(corrected, name)] is None:
        return "There is no evidence on agreement: no case has two replies, one of them with text."
    noun = name.removesuffix("_corrected").replace("_", " ")
    text = (
        f"For these cases, the true {noun} lies between "
        f"{percent(metrics[f'{name}_low'])} and {percent(metrics[f'{name}_high'])} (95% interval)."
    )
    is_perfect = metrics[name] == 1 and name not in _CORRECTED
    if summary["replayed_cases"]:
        return f"Not at all, while a cache may be answering. {text}"
    return text + (" Only more repeats can raise the lower end." if is_perfect else "")


def main_metrics(metrics: Mapping[str, float | None]) -> list[str]:
    """The levels and rates that have a value, the leading one first."""
    names = dict.fromkeys([leading_level(metrics).metric, *names_in(metrics).gated])
    return [name for name in names if metrics.get(name) is not None]


def shown_metrics(metrics: Mapping[str, float | None]) -> list[str]:
    """Any corrected rates; `main_metrics`, with their undecided shares; the score's and judge's."""
    found = [name for name in map(corrected_metric, main_metrics(metrics)) if name in metrics]
    for name in main_metrics(metrics):
        found += [name, undecided_metric(name)] if undecided_share(metrics, name) else [name]
    found += [name for name in _SCORE_METRICS if metrics.get(name) is not None]
    found += ["score_unreadable"] * bool(metrics.get("score_unreadable"))
    return found + [
        n for n in (JUDGE_ACCURACY, "judge_self_agreement") if metrics.get(n) is not None
    ]


def distinct_metrics(metrics: Mapping[str, float | None], first: Iterable[str] = ()) -> list[str]:
    """Return `shown_metrics`, without undecided shares or any rate that repeats an earlier one."""
    shown = [name for name in shown_metrics(metrics) if not name.endswith("_undecided")]
    levels, found = names_in(metrics).levels.values(), dict[object, str]()
    lead = next(iter(main_metrics(metrics)), None)

    def rank(name: str) -> tuple[bool, ...]:
        is_corrected = name in _CORRECTED
        return not is_corrected, corrected_metric(name) in metrics, name != lead, name not in first

    for name in sorted(shown, key=rank):
        family = "level" if name in levels else name.removeprefix("exact_")
        found.setdefault((family, metrics[name], undecided_share(metrics, name)), name)
    return list(found.values())


def level_shares(metrics: Mapping[str, float | None]) -> Iterator[str]:
    """Such as "same answer 40%, undecided 60%", for each level that a case has."""
    for level, name in reversed(list(names_in(metrics).levels.items())):
        if metrics.get(name) is not None:
            share = undecided_share(metrics, name)
            undecided = f", undecided {percent(share)}" if share else ""
            yield f"same {noun_of(level)} {percent(metrics[name])}{undecided}"


def judge_usage(metrics: Mapping[str, float | None]) -> list[str]:
    if (calls := metrics.get("judge_calls")) is None:
        return []
    cost = metrics.get("judge_cost_usd")
    return [f"Judge: {count_of(int(calls), 'call')}" + (f", {dollars(cost)}" if cost else "")]


def strictest_pass_hat(metrics: Mapping[str, object]) -> list[str]:
    return [name for name in PASS_HATS if name in metrics][-1:]


def metric_text(name: str, value: float | None) -> str:
    """Format a metric's value. Counts and scores have scales of their own."""
    if name in (FLIPPING_CASES, "score_unreadable") and value is not None:
        return f"{value:,.0f}"
    return score_text(value) if name in _SCORE_METRICS[:3] else number(value)


def interval(metrics: Mapping[str, float | None], name: str) -> str:
    def ends(of: str) -> str:
        low, high = metrics.get(f"{of}_low"), metrics.get(f"{of}_high")
        return "" if low is None else f"{metric_text(name, low)} to {metric_text(name, high)}"

    across = ends(f"{name}_cases")
    return f"{ends(name)}; for cases like these, {across}" if across else ends(name)


def describe_divergence(found: FirstDivergence) -> str:
    place = f"turn {found['turn']}, step {found['step']}"
    tool = f"the tool {found['tool']}" if found["tool"] else "a tool"
    return {
        "model": f"Trials first differ at {place}: the model gave another reply to one request.",
        "tool": f"Trials first differ after {place}: {tool} gave another result to the same call.",
        "user": f"Trials first differ at turn {found['turn']}: the user said something else.",
    }[found["cause"]]


def divergence_causes(summary: Summary) -> list[str]:
    pairs = Counter(summary.get("parted_by", {}))
    shares = [
        f"{_DIVERGENCE_CAUSES[cause]} in {percent(count / pairs.total())}"
        for cause, count in pairs.most_common()
    ]
    return [f"The first thing to differ is {' and '.join(shares)} of pairs."] if pairs else []


def warnings(summary: Summary) -> list[str]:
    own, comparison = summary["warnings"], summary["comparison"]
    others = comparison["warnings"] if comparison else []
    return own + [other for other in others if not any(each.startswith(other) for each in own)]


def worst_segments(summary: Summary) -> list[SegmentSummary]:
    names = main_metrics(summary["metrics"])
    return sorted(
        summary.get("segments", []),
        key=lambda segment: sum(segment["metrics"][name] or 0 for name in names),
    )


def changed_segments_line(segments: Sequence[Mapping[str, Any]]) -> str:
    """Name the segments in which cases changed. The line is blank if there are none."""
    names = [
        f"{clipped(segment_name(s['labels']), 200)} ({len(s['changed'])} of {len(s['cases'])})"
        for s in segments
        if s["changed"]
    ]
    return f"The cases that changed are in {some_of(names, 3)}." if names else ""


def approval_line(approval: Mapping[str, str]) -> str:
    return f"approved on {approval['time'][:10]} by the key {approval['key']}"


def worst_checks(gate: Gate | None) -> list[GateCheck]:
    """Sort the checks by verdict, and those of one metric by how far they fall short."""
    checks = gate["checks"] if gate else []
    metrics = list(dict.fromkeys(check["metric"] for check in checks))

    def rank(check: GateCheck) -> tuple[int, int, bool, float]:
        margin = (check["value"] or 0) - (check["minimum"] or 0)
        return (
            ("fail", "inconclusive", "pass").index(check["verdict"]),
            metrics.index(check["metric"]),
            bool(check["case_id"]) or "segment" in check,
            -margin if "maximum" in check else margin,
        )

    return sorted(checks, key=rank)


def gate_line(check: GateCheck) -> str:
    scope = f" for {clipped(name, 200)}" if (name := gate_scope(check)) else ""
    return f"Gate{scope}: {check['verdict']}: {gate_reason(check)}"


def gate_scope(check: GateCheck) -> str:
    """Return the case, field, form or segment that a check applies to, or "" for the run."""
    parts = (
        check["case_id"],
        check.get("field"),
        check.get("form"),
        segment_name(check.get("segment", {})),
    )
    return " in ".join(filter(None, parts))


def gate_reason(check: GateCheck) -> str:
    named = check["cases"] and check["verdict"] != "pass" and not check["case_id"]
    which = _CASES_NAMED.get(check["metric"], "below it")
    return f"{check['reason']}." + (f" Cases {which}: {some_of(check['cases'])}." if named else "")


def change_test_lines(comparison: Comparison) -> Iterator[tuple[str, str]]:
    """A line for each level and rate that was tested. Faults that never occurred are left out."""
    if not (test := comparison["test"]):
        return
    for name, level in test["levels"].items():
        ignored = "" if level["counted"] else _NOT_COUNTED
        share = level.get("undecided")
        undecided = f"; {percent(share)} of pairs undecided" if share else ""
        effect = f"effect {number(level['effect_size'])} of 1"
        detail = f"{effect}, p = {level['p_value']:.2g}{undecided}{ignored}"
        yield f"{name.capitalize()} level", detail
    for name, rate in test["rates"].items():
        is_fault = name in ("empty_rate", "truncated_rate", "invalid_rate")
        if not is_fault or rate["baseline"] or rate["candidate"]:
            moved = f"{percent(rate['baseline'])} to {percent(rate['candidate'])}"
            yield name, f"{moved}, p = {rate['p_value']:.2g}"
    for field in comparison.get("fields", ()):
        if field["significant"]:
            detail = f"{field['change']}, p = {field['p_value']:.2g}"
            yield (
                f"Field {clipped(field['path'], 80)}",
                detail + _NOT_COUNTED * (not field["counted"]),
            )
    if score := comparison.get("score"):
        detail = f"{describe_score_change(score)}, p = {score['p_value']:.2g}"
        yield "Mean score", detail + _NOT_COUNTED * (not score["counted"])
        yield "Score's spread", f"{describe_spread_change(score)}, p = {score['sd_p_value']:.2g}"
    for name in strictest_pass_hat(changes := comparison.get("pass_hats", {})):
        found = changes[name]
        moved = f"{percent(found['baseline'])} to {percent(found['candidate'])}"
        yield name, f"{moved}; the difference is {found['low']:+.3f} to {found['high']:+.3f}"


def input_name(name: str) -> str:
    """Return what a reader calls a recorded input. A setting keeps its name."""
    return _INPUT_NAMES.get(name, name)


def differing_values(difference: InputDifference, most: int = 300) -> tuple[str, str]:
    """Return an input's two values, with long ones cut down to where they differ."""
    values = difference["baseline"], difference["candidate"]
    return distinguishable(*shortened([_plain(value) for value in values], most))


def _plain(value: Any) -> str:
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        return ", ".join(value) or "none"
    if value is None:
        return "not set"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def remedy_tried(tried: Mapping[str, Any]) -> str:
    settings = " ".join(f"{key}={str(value).lower()}" for key, value in tried["settings"].items())
    result = "no drift was seen" if tried["confirmed"] else "it is not confirmed"
    return (
        f"Tried `{settings}` on {tried['replies_after']} fresh calls: agreement went from "
        f"{percent(tried['agreement_before'])} to {percent(tried['agreement_after'])}, so {result}."
    )


def describe_diagnosis_power(diagnosis: Mapping[str, Any]) -> str:
    what = {
        "unexplained": "any variation in {} of replies",
        "concurrency": "load that changes {} of replies",
        "prompt_cache": "a cache that changes {} of cold calls",
    }
    effects = [
        what[cause].format(f"{share:.1%}")
        for cause, share in diagnosis["smallest_effect"].items()
        if share < 1
    ]
    found = [f"Four times in five, this budget finds {'; '.join(effects)}."] if effects else []
    if blind := [cause for cause, share in diagnosis["smallest_effect"].items() if share >= 1]:
        found.append(f"It is too small to rule out `{'` or `'.join(blind)}`.")
    return " ".join(found)
