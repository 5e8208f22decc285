"""A gate as results state it: each check's values, and a sentence that explains its verdict."""

from collections.abc import Sequence
from typing import cast

from driftlab.core.phrases import count_of, percent
from driftlab.reports.wording.doubts import explain
from driftlab.reports.wording.fields import score_text
from driftlab.stats.counting.gate import FIELD_AGREEMENT, MOST_ADVISED
from driftlab.stats.counting.gate_result import GateResult
from driftlab.stats.counting.review import corrected_metric
from driftlab.stats.counting.sensitivity import EXCESS_FLIP_RATE
from driftlab.stats.counting.summary_types import Comparison, Gate, GateCheck, GateVerdict
from driftlab.stats.counting.upper_limits import ACCURACY_DROP, FLIPPING_CASES, LATENCY, SCORE_SD
from driftlab.stats.counting.verdicts import worst_verdict

# A summary holds a check's reason only as text, so the next step is chosen by these phrases.
TOO_MUCH_UNDECIDED = "more repeats would not settle it while so much is undecided"
WOULD_SETTLE = "would settle it"
WOULD_FAIL = f"{WOULD_SETTLE} as a fail"
_HOW_TO_NARROW = {
    FLIPPING_CASES: TOO_MUCH_UNDECIDED,
    SCORE_SD: f"more cases {WOULD_SETTLE}",
    EXCESS_FLIP_RATE: "more repeats or cases would narrow it",
}
_WHY_UNDEFINED = {
    FIELD_AGREEMENT: "as no case has the field in a reply, and a second reply to set against it",
    EXCESS_FLIP_RATE: "as it takes two replies to a case in each form",
    LATENCY: "as no reply was timed",
    ACCURACY_DROP: "as no case has every reply of both runs marked by one answer key",
}


def gate_result(checks: Sequence[GateResult], comparison: Comparison | None) -> Gate | None:
    """Return the `gate` object of a summary or a comparison, or None if there is no check."""
    if not checks:
        return None
    verdict = cast(GateVerdict, worst_verdict(check.verdict for check in checks))
    return Gate(verdict=verdict, checks=[_check(check, comparison) for check in checks])


def _check(check: GateResult, comparison: Comparison | None) -> GateCheck:
    limit = ["minimum"] if check.maximum is None else ["minimum", "maximum"]
    names = ("metric", "case_id", *limit, "value", "low", "high", "verdict")
    fields = {name: getattr(check, name) for name in names} | {
        "reason": _reason(check, comparison),
        "repeats_needed": None if check.across_cases else check.needed,
        "cases": list(check.cases),
    }
    optional = ("field", "form", "segment", "corrected", "labels_needed")
    return cast(GateCheck, fields | {n: value for n in optional if (value := getattr(check, n))})


def _reason(check: GateResult, comparison: Comparison | None) -> str:
    if check.verdict == "fail" and check.doubt and check.doubt.kind == "outcomes_shifted":
        return f"{explain(check.doubt)}, which fails it whatever the {check.metric}"
    if None in (check.value, check.low, check.high):
        why = _WHY_UNDEFINED.get(check.metric, "and a missing number passes no gate")
        return f"{check.metric} is undefined, {why}"
    if check.maximum is None:
        limit = f"{check.minimum:g}"
        failed, passed = f"below {limit}", f"which shows at least {limit}"
        unsettled = f"{limit}; {_advice(check)}"
    else:
        limit = f"{check.maximum:g}"
        failed, passed = f"above {limit}", f"which is at most {limit}"
        advice = _HOW_TO_NARROW.get(check.metric, "more cases would narrow it")
        is_blind = check.undecided > check.maximum
        unsettled = f"at most {limit}; {TOO_MUCH_UNDECIDED if is_blind else advice}"
    doubt = f"but {explain(check.doubt)}" if check.doubt else f"which does not show {unsettled}"
    ending = {"fail": failed, "pass": passed, "inconclusive": doubt}[check.verdict]
    return f"{_measured(check, comparison)}, {ending}"


def _measured(check: GateResult, comparison: Comparison | None) -> str:
    if check.metric == LATENCY:
        return f"{LATENCY} is {check.value:,.0f}"
    if check.metric == FLIPPING_CASES:
        undecided = int((check.high or 0) - (check.value or 0))
        return (
            f"{FLIPPING_CASES} is {check.value:,}"
            + f", with {count_of(undecided, 'case')} undecided" * bool(undecided)
        )
    if check.metric == SCORE_SD:
        value, low, high = map(score_text, (check.value, check.low, check.high))
        return f"{SCORE_SD} is {value} (95% interval for cases like these {low} to {high})"
    scope = " for cases like these" if check.across_cases or check.accuracy else ""
    value = f"{check.value:.3f} (95% interval{scope} {check.low:.3f} to {check.high:.3f})"
    if comparison and (change := check.accuracy):
        moved = f"accuracy went from {change['baseline']:.3f} to {change['candidate']:.3f}"
        any_undecided = bool(comparison["switch"].get("case_accuracy_at_best"))
        return f"{moved}, a drop of {value}" + ", with some replies undecided" * any_undecided
    share = f", with {percent(check.undecided)} of {'replies' if check.of_replies else 'pairs'}"
    name = corrected_metric(check.metric) if check.corrected else check.metric
    return f"{name} is {value}" + (f"{share} undecided" if check.undecided else "")


def _advice(check: GateResult) -> str:
    is_below = (check.value or 0) + check.undecided < (check.minimum or 0)
    outlook = f"{WOULD_FAIL if is_below else WOULD_SETTLE} if this rate holds"
    if check.labels_needed:
        return f"about {count_of(check.labels_needed, 'more label')} {outlook}"
    if check.needed:
        enough = f"{check.needed:,} cases" if check.across_cases else f"repeats={check.needed}"
        return f"{enough} {outlook}"
    if check.undecided:
        return TOO_MUCH_UNDECIDED
    unit = "cases" if check.across_cases else "repeats"
    return f"no number of {unit} up to {MOST_ADVISED:,} would settle it at this rate"
