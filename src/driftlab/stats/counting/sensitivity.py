"""Whether a run's replies turn on a perturbation more than on a plain repeat, and the gate on that.

docs/methods.md has the method, and its measured error.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from driftlab.core.records import Run
from driftlab.stats.counting.case_score import Metrics
from driftlab.stats.counting.doubts import Doubt
from driftlab.stats.counting.form_effects import (
    effect_of,
    is_blind,
    outcome_shares,
    quantities,
    shift_of,
)
from driftlab.stats.counting.form_pairs import FormPair, form_pairs
from driftlab.stats.counting.form_shuffles import permutation_test
from driftlab.stats.counting.gate_result import CASES_LISTED, GateResult
from driftlab.stats.counting.segments import Segment
from driftlab.stats.counting.summary_types import (
    FormEffect,
    FormFinding,
    PerturbationNumbers,
    SensitivityVerdict,
    Shift,
)
from driftlab.stats.counting.upper_limits import limit_check
from driftlab.stats.permutation import SIGNIFICANCE

EXCESS_FLIP_RATE = "excess_flip_rate"
_WORST_FIRST: tuple[SensitivityVerdict, ...] = ("sensitive", "undecided", "not_detected")


class Sensitivity:
    """A run's perturbations, worst first, and the pairs of cases that they were counted from."""

    def __init__(self, run: Run) -> None:
        self.pairs = _grouped(form_pairs(run), lambda pair: pair.form.perturbation)
        forms = sum(len({pair.form.name for pair in own}) for own in self.pairs.values())
        found = (_perturbation(name, pairs, forms) for name, pairs in self.pairs.items())
        self.perturbations = sorted(found, key=_severity)

    @property
    def metrics(self) -> Metrics:
        """The figures of the worst perturbation, if there is any."""
        if not self.perturbations:
            return {}
        rates = (each["excess_flip_rate"] for each in self.perturbations)
        return {
            "worst_cross_agreement": min(each["cross_agreement"] for each in self.perturbations),
            "worst_excess_flip_rate": max((r for r in rates if r is not None), default=None),
        }


def sensitivity_checks(
    settings: Mapping[str, Any],
    sensitivity: Sensitivity,
    segments: Sequence[Segment],
    doubt: Doubt | None,
) -> Iterator[GateResult]:
    """Yield the checks of `gate.max_excess_flip_rate`.

    Each form must pass by itself, so that one swapped value is not lost among many. Where only some
    cases have a form, as with a third rewording, they may be too few for a pass. If that form shows
    no effect above the limit, the whole perturbation must pass in its place.
    """
    if (maximum := settings.get(f"max_{EXCESS_FLIP_RATE}")) is None:
        return
    if not sensitivity.perturbations:
        yield limit_check(EXCESS_FLIP_RATE, maximum, (None, None, None), doubt)
    for whole in sensitivity.perturbations:
        pairs = sensitivity.pairs[whole["name"]]
        by_form = _grouped(pairs, lambda pair: pair.form.name)
        is_even = all(form["cases_tested"] == whole["cases_tested"] for form in whole["forms"])
        for form in whole["forms"]:
            check = _check(maximum, form["label"], by_form[form["name"]], form, doubt)
            if form["shift_p_value"] <= SIGNIFICANCE:
                yield check._replace(verdict="fail", doubt=Doubt("outcomes_shifted"))
            elif form["verdict"] == "undecided" and check.verdict == "pass":
                yield check._replace(verdict="inconclusive", doubt=Doubt("undecided_forms"))
            elif is_even or form["verdict"] != "not_detected" or (check.value or 0) > maximum:
                yield check
        if not is_even:
            yield _check(maximum, f"every {whole['name']}", pairs, whole, doubt)
        gated = {own[0].form.label: own for own in by_form.values()} if is_even else None
        for segment in segments:
            ids = {score.id for score in segment.scores}
            for label, own in (gated or {f"every {whole['name']}": pairs}).items():
                if inside := [pair for pair in own if pair.form.original in ids]:
                    check = _check(maximum, label, inside, effect_of(inside), doubt)
                    yield check._replace(segment=segment.labels)


def _check(
    maximum: float, label: str, pairs: Sequence[FormPair], effect: FormEffect, doubt: Doubt | None
) -> GateResult:
    if singles := [pair.form.original for pair in pairs if not pair.is_repeated]:
        doubt = doubt or Doubt("case_lacks_metric", EXCESS_FLIP_RATE, names=singles)
    blind = [pair.form.original for pair in pairs if pair.is_repeated and is_blind(pair)]
    if len(blind) > maximum * len(pairs):
        doubt = doubt or Doubt("repeats_never_agree", names=list(dict.fromkeys(blind)))
    values = [
        effect["excess_flip_rate"],
        effect["excess_flip_rate_low"],
        effect["excess_flip_rate_high"],
    ]
    return limit_check(EXCESS_FLIP_RATE, maximum, values, doubt)._replace(
        form=label,
        cases=effect["cases"][:CASES_LISTED],
        undecided=max(effect["repeat_undecided"], effect["cross_undecided"]),
    )


def _perturbation(name: str, pairs: Sequence[FormPair], all_forms: int) -> PerturbationNumbers:
    by_form = _grouped(pairs, lambda pair: pair.form.name)
    effects = [effect_of(own) for own in by_form.values()]
    found = (_form(*each, all_forms) for each in zip(by_form.values(), effects, strict=True))
    forms = sorted(found, key=_severity)
    return PerturbationNumbers(
        name=name,
        level="decision" if any(pair.level == "decision" for pair in pairs) else "answer",
        verdict=forms[0]["verdict"],
        **(effect_of(pairs) if len(effects) > 1 else effects[0]),
        p_value=min(form["p_value"] for form in forms),
        outcomes=outcome_shares(pairs),
        forms=forms,
    )


def _form(pairs: Sequence[FormPair], effect: FormEffect, all_forms: int) -> FormFinding:
    watched = list(quantities(pairs, proven=True))
    test = cautious = permutation_test(pairs, watched, all_forms, proven=True)
    if any(pair.undecided.any() for pair in pairs):
        as_written = list(quantities(pairs, proven=False))
        cautious = permutation_test(pairs, as_written, all_forms, proven=False)
    verdict: SensitivityVerdict = "not_detected"
    if test.any_effect <= SIGNIFICANCE:
        verdict = "sensitive"
    elif cautious.any_effect <= SIGNIFICANCE or effect["cross_undecided"] > 0.5:
        verdict = "undecided"
    shifts = []
    for quantity, p_value in zip(watched, test.shifts, strict=True):
        before, after, margin = shift_of(quantity, pairs)
        moved, most = after - before, float("inf") if quantity.kind == "score" else 1.0
        shifts.append(
            Shift(
                kind=quantity.kind,
                name=quantity.name,
                before=before,
                after=after,
                low=max(-most, moved - margin),
                high=min(most, moved + margin),
                p_value=p_value,
            )
        )
    form = pairs[0].form
    return FormFinding(
        name=form.name,
        label=form.label,
        verdict=verdict,
        **effect,
        p_value=test.any_effect,
        shift_p_value=test.any_shift,
        shifts=shifts,
    )


def _severity(found: FormFinding | PerturbationNumbers) -> tuple[int, float, str]:
    lost = found["excess_flip_rate"]
    lost = 1 - found["cross_agreement"] if lost is None else lost
    return _WORST_FIRST.index(found["verdict"]), -round(lost, 9), found["name"]


def _grouped(
    pairs: Iterable[FormPair], key: Callable[[FormPair], str]
) -> dict[str, list[FormPair]]:
    found = defaultdict(list)
    for pair in pairs:
        found[key(pair)].append(pair)
    return dict(found)
