"""Decides whether a run has shown each gated rate at 95% confidence, and the run's verdict."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from driftlab.core.dotted_names import is_within
from driftlab.core.records import Run, Trial
from driftlab.stats.counting.case_score import CaseScore, Metrics
from driftlab.stats.counting.correction import Correction
from driftlab.stats.counting.doubts import Doubt, is_single, unanswered, why_unmeasurable
from driftlab.stats.counting.fields import cases_by_field, count_field
from driftlab.stats.counting.gate_result import CASES_LISTED, GateResult
from driftlab.stats.counting.intervals import (
    TAIL,
    Interval,
    clopper_pearson,
    effective_size,
    independent_pairs,
)
from driftlab.stats.counting.metric_names import metric_names, undecided_share
from driftlab.stats.counting.pass_hat import PASS_HATS
from driftlab.stats.counting.rates import ACCURACY
from driftlab.stats.counting.review import Review
from driftlab.stats.counting.segments import Segment
from driftlab.stats.counting.sequential import betting_interval
from driftlab.stats.counting.summary_types import Comparison, Gate
from driftlab.stats.counting.upper_limits import (
    FLIPPING_CASES,
    SCORE_SD,
    expects_a_difference,
    flipping_check,
    score_sd_check,
    upper_limit_checks,
)
from driftlab.stats.counting.verdicts import worst_verdict

FIELD_AGREEMENT = "field_agreement"
MOST_ADVISED = 100_000  # repeats or cases


def evaluate_gate(
    settings: Mapping[str, Any],
    metrics: Metrics,
    scores: Sequence[CaseScore],
    doubt: Doubt | None,
    segments: Sequence[Segment] = (),
    comparison: Comparison | None = None,
    trials: Sequence[Trial] = (),
    review: Review | None = None,
) -> list[GateResult]:
    """Return the result of each check that `settings` asks for. With a `doubt`, none passes."""
    minimums = {
        name: minimum
        for name in (*scores[0].names.gated, *PASS_HATS)
        if (minimum := settings.get(f"min_{name}")) is not None
    }
    checks = []
    for labels, own, counted, made in (Segment({}, list(scores), metrics, trials), *segments):
        corrections = review.corrections(own) if review and minimums else {}
        found = [
            _check(
                name,
                None,
                minimum,
                counted,
                own,
                doubt or _find_gap(name, own),
                corrections.get(name),
            )
            for name, minimum in minimums.items()
        ]
        found += _field_checks(settings.get(f"min_{FIELD_AGREEMENT}"), own, doubt, bool(labels))
        if (maximum := settings.get(f"max_{SCORE_SD}")) is not None:
            found.append(score_sd_check(maximum, counted, own, doubt))
        found += upper_limit_checks(settings, made, comparison, doubt)
        checks += [check._replace(segment=labels or None) for check in found]
    if (minimum := settings.get("min_case_agreement")) is not None:
        checks += [_check("agreement", s.id, minimum, s.metrics, [s], doubt) for s in scores]
    if (maximum := settings.get(f"max_{FLIPPING_CASES}")) is not None:
        checks.append(flipping_check(maximum, scores, doubt))
    return checks


def _field_checks(
    setting: float | Mapping[str, float] | None,
    scores: Sequence[CaseScore],
    doubt: Doubt | None,
    is_a_segment: bool,
) -> Iterator[GateResult]:
    """Yield a check for each gated field, and for each field inside it.

    A list, or an object that is sometimes null, has a row of its own. That row is then enough for
    a pass, so a field inside it has a check only if that fails.
    """
    if setting is None:
        return
    by_field = cases_by_field(scores)
    minimums: dict[str, float] = {}
    must_pass = set()
    for named, minimum in setting.items() if isinstance(setting, Mapping) else [("", setting)]:
        # Paths that would clash are told apart by an apostrophe, and a name stands for them all.
        plain = {path: path if "'" in named else path.replace("'", "") for path in by_field}
        inside = [path for path in by_field if not named or is_within(plain[path], named)]
        inside = inside or ([] if is_a_segment else [named])  # a segment need not have the field
        must_pass |= {path for path in inside if plain.get(path) == named} or set(inside)
        minimums |= {path: max(minimum, minimums.get(path, 0)) for path in inside}
    not_json = [s.id for s in scores if all(f.is_argument for f in s.fields.values())]
    for path, minimum in minimums.items():
        # Any one field can fail the gate, so they share its chance of a false alarm.
        cases = by_field.get(path, [])
        row = count_field(path, cases, TAIL / len(minimums))
        value, low, high = row["agreement"], row["agreement_low"], row["agreement_high"]
        in_replies = any(not shares.is_argument for _, shares in cases)
        gap = Doubt("not_json", names=not_json) if not_json and in_replies else None
        below = sorted((f.agreement, s.id) for s, f in cases if f.agreement is not None)
        check = GateResult(FIELD_AGREEMENT, "inconclusive", value, low, high, doubt or gap, minimum)
        worst = [id_ for rate, id_ in below[:CASES_LISTED] if rate < minimum]
        check = check._replace(field=path or None, cases=worst, undecided=row["undecided"])
        check = _settled(check, partial(_pairs_in, row["cases"]), clopper_pearson)
        if path in must_pass or check.verdict == "fail":
            yield check


def _find_gap(name: str, scores: Sequence[CaseScore]) -> Doubt | None:
    """Return a doubt if the run's metric leaves out a case, or some of a case's replies."""
    rate = ACCURACY if name in PASS_HATS else scores[0].names.rate(name)
    for score in scores:
        if score.metrics.get(name) is None:
            return Doubt("case_lacks_metric", name, names=[score.id])
        if rate and rate.expects and score.sizes[rate.metric] < score.replies:
            return Doubt("replies_lack_metric", rate.metric, names=[score.id])
    return None


def _gated_interval(name: str, metrics: Metrics) -> tuple[float | None, float | None]:
    """Return the interval across cases if the metric has one, and otherwise its ordinary one."""
    interval = f"{name}_cases" if f"{name}_cases_low" in metrics else name
    return metrics.get(f"{interval}_low"), metrics.get(f"{interval}_high")


def _check(
    name: str,
    case_id: str | None,
    minimum: float,
    metrics: Metrics,
    scores: Sequence[CaseScore],
    doubt: Doubt | None,
    correction: Correction | None = None,
) -> GateResult:
    of_replies = ACCURACY if name in PASS_HATS else scores[0].names.rate(name)
    by_case = bool(of_replies and of_replies.across_cases)
    undecided = undecided_share(metrics, of_replies.metric if of_replies else name)
    value, (low, high) = metrics.get(name), _gated_interval(name, metrics)
    rates = sorted((rate, s.id) for s in scores if (rate := s.metrics.get(name)) is not None)
    check = GateResult(name, "inconclusive", value, low, high, doubt, minimum)._replace(
        case_id=case_id,
        cases=[id_ for rate, id_ in rates[:CASES_LISTED] if rate < minimum],
        undecided=undecided,
        of_replies=bool(of_replies),
        across_cases=by_case,
    )
    size = float if by_case else _size_for_repeats(name, scores)
    if correction:
        low, high = correction.interval
        check = check._replace(value=correction.value, low=low, high=high, undecided=0.0)
    check = _settled(check, size, betting_interval if scores[0].observed else clopper_pearson)
    if correction and check.verdict == "inconclusive" and not doubt:
        more = correction.labels_needed(minimum)
        check = check._replace(labels_needed=more, needed=None if more else check.needed)
    return check._replace(corrected=bool(correction))


def _settled(
    check: GateResult, size: Callable[[int], float], interval: Callable[[float, float], Interval]
) -> GateResult:
    """Give a check with a minimum its verdict, or else the size of run that would settle it."""
    value, low, high, minimum = check.value, check.low, check.high, check.minimum
    if value is None or low is None or high is None or minimum is None:
        return check
    if high < minimum:
        return check._replace(verdict="fail")
    if check.doubt:
        return check
    if low >= minimum:
        return check._replace(verdict="pass")
    at_best = min(1.0, value + check.undecided)
    return check._replace(needed=_size_needed_to_settle(value, at_best, minimum, size, interval))


def _size_for_repeats(name: str, scores: Sequence[CaseScore]) -> Callable[[int], float]:
    if name in scores[0].names.levels.values():
        return partial(_pairs_in, len(scores))
    # The cases, counted down where only some replies are checked, as only some cite.
    return lambda repeats: repeats * effective_size([s.sizes[name] / s.replies for s in scores])


def _pairs_in(cases: int, repeats: int) -> float:
    return cases * independent_pairs(repeats)


def _size_needed_to_settle(
    rate: float,
    at_best: float,
    minimum: float,
    size: Callable[[int], float],
    interval: Callable[[float, float], Interval],
) -> int | None:
    """Return the fewest repeats or cases that would pass or fail the gate, if `rate` holds."""

    def settles(count: int) -> bool:
        return (
            interval(rate, size(count)).low >= minimum
            or interval(at_best, size(count)).high < minimum
        )

    choices = range(2, MOST_ADVISED + 1)
    found = bisect_left(choices, True, key=settles)
    return choices[found] if found < len(choices) else None


def run_verdict(
    run: Run, metrics: Metrics, replayed: bool, gate: Gate | None, comparison: Comparison | None
) -> str:
    """Return the most favourable verdict that the run's numbers allow."""
    levels = metric_names(run.info).levels.values()
    # One reply a case is enough where only its rates, its baseline or its forms are in question.
    forms_differ = metrics.get("worst_cross_agreement", 1) != 1
    of_pairs = not (comparison or forms_differ)
    of_pairs = any(c["metric"] in levels for c in gate["checks"]) if gate else of_pairs
    with_forms = set() if gate else {r.case.form.original for r in run.forms if r.case.form}
    unmeasurable = (
        why_unmeasurable(r) and not (is_single(r) and (not of_pairs or r.case.id in with_forms))
        for r in run.cases
    )
    is_steady = metrics["agreement"] == 1 or (metrics["agreement"] is None and bool(run.forms))
    verdicts = ["no_drift_observed" if is_steady and not forms_differ else "drift"]
    verdicts += ["possibly_cached"] if replayed else []
    verdicts += ["not_measurable"] if any(unmeasurable) else []
    verdicts += ["incomplete"] if unanswered(run) else []
    return worst_verdict(verdicts + deciding_verdicts(gate, comparison))


def deciding_verdicts(gate: Gate | None, comparison: Comparison | None) -> list[str]:
    """Return the gate's verdict, and the comparison's unless the gate expects other replies."""
    expected = gate and expects_a_difference(gate["checks"], comparison)
    return [part["verdict"] for part in (gate, None if expected else comparison) if part]
