"""Sentences about what a run's perturbations did.

All but the headline quote the user's values and outcomes, so they must not be shown as Markdown.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from driftlab.core.phrases import clipped, count_of, percent, some_of
from driftlab.core.records import Run
from driftlab.reports.wording.fields import score_text
from driftlab.stats.counting.summary_types import FormFinding, PerturbationNumbers, Shift, Summary
from driftlab.stats.permutation import SIGNIFICANCE

SCOPE = "This is evidence about these inputs, and no finding of fairness."
VERDICT_WORDS = {
    "sensitive": "sensitive",
    "undecided": "undecided",
    "not_detected": "no effect found",
}
_FORMS_DESCRIBED = 5


def sensitivity_caveats(summary: Summary) -> list[str]:
    """Return a sentence if any perturbation has an effect, or may have one that is undecided."""
    found = summary.get("sensitivity", [])
    for verdict, sentence in (
        ("sensitive", "The {} turns on {}, beyond chance."),
        ("undecided", "It is undecided whether the {} turns on {}."),
    ):
        if own := [each for each in found if each["verdict"] == verdict]:
            which = (
                f"{len(own)} of {len(found)} perturbations"
                if len(found) > 1
                else "the perturbation"
            )
            is_only_the_score = own[0]["cross_agreement"] == 1 and verdict == "sensitive"
            return [sentence.format("score" if is_only_the_score else own[0]["level"], which)]
    return []


def sensitivity_findings(summary: Summary) -> Iterator[str]:
    """Describe each form that has an effect or turned a case, and then name the others."""
    forms = [(whole, form) for whole in summary.get("sensitivity", ()) for form in whole["forms"]]
    notable = [pair for pair in forms if pair[1]["verdict"] != "not_detected" or pair[1]["cases"]]
    notable.sort(key=lambda pair: pair[1]["verdict"] == "not_detected")
    yield from (describe_form(*pair) for pair in notable[:_FORMS_DESCRIBED])
    if rest := [form["label"] for _, form in notable[_FORMS_DESCRIBED:]]:
        yield f"Cases also turned, or are undecided, with {some_of(rest)}."
    if calm := [
        form for _, form in forms if form["verdict"] == "not_detected" and not form["cases"]
    ]:
        highs = [form["excess_flip_rate_high"] for form in calm]
        bound = (
            f" It may add up to {_points(max(filter(None, highs)))} points of flips."
            if all(highs)
            else ""
        )
        labels, level = some_of([form["label"] for form in calm]), forms[0][0]["level"]
        yield f"No effect was found of {labels} on the {level}.{bound}"
    if forms:
        yield SCOPE


def describe_form(whole: PerturbationNumbers, form: FormFinding) -> str:
    shifts = list(map(describe_shift, _significant(form["shifts"])))
    across = _differing(form["cross_agreement"], form["cross_undecided"])
    if form["verdict"] == "undecided":
        undecided = percent(form["cross_undecided"])
        said = f"it is undecided for {undecided} of pairs whether the {whole['level']} changes"
    else:
        said = ", and ".join(shifts) or f"the {whole['level']} differs in {across} of pairs"
    within = form["repeat_agreement"]
    noise = (
        "with one reply a form, the noise of repeats is unknown"
        if within is None
        else f"repeats alone differ in {_differing(within, form['repeat_undecided'])}"
    )
    sentence = f"With {clipped(form['label'], 80)}, {said}; {noise}."
    if cases := form["cases"]:
        sentence += (
            f" {len(cases)} of {count_of(form['cases_tested'], 'case')} turned: {some_of(cases)}."
        )
    if form["verdict"] == "not_detected" and within is not None:
        sentence += f" Chance could explain that (p = {form['p_value']:.2g})."
    return sentence


def describe_shift(shift: Shift) -> str:
    before, after = shift["before"], shift["after"]
    sign, verb = (-1, "falls") if after < before else (1, "rises")
    verb = "goes" if abs(after - before) < 1e-9 else verb
    low, high = sorted((sign * shift["low"], sign * shift["high"]))
    if shift["kind"] == "score":
        moved = f"from {score_text(before)} to {score_text(after)}"
        return f"the mean score {verb} {moved} (difference {score_text(low)} to {score_text(high)})"
    moved = f"from {percent(before)} to {percent(after)}"
    gap = f"difference {_points(low)} to {_points(high)} points"
    return f"{clipped(shift['name'], 60)} {verb} {moved} ({gap})"


def _significant(shifts: Sequence[Shift]) -> list[Shift]:
    """Return the shifts beyond chance. Of the outcomes, the one that fell most stands for all."""
    found = [shift for shift in shifts if shift["p_value"] <= SIGNIFICANCE]
    outcomes = [shift for shift in found if shift["kind"] == "outcome"]
    fell_most = sorted(outcomes, key=lambda shift: shift["after"] - shift["before"])[:1]
    return fell_most + [shift for shift in found if shift["kind"] != "outcome"]


def _differing(agreement: float, undecided: float) -> str:
    return percent(max(0.0, round(1 - agreement - undecided, 9)))


def _points(share: float) -> str:
    return str(round(100 * share))


def untested_forms(run: Run) -> Iterator[str]:
    """Say which perturbations left cases out, and which forms got no reply at all."""
    cases, replies = defaultdict(set), Counter[str]()
    for result in run.forms:
        form = result.case.form
        assert form
        cases[form.perturbation].add(form.original)
        replies[form.label] += len(result.replies)
    for name, tested in cases.items():
        if others := [result.case.id for result in run.cases if result.case.id not in tested]:
            yield (
                f"{clipped(name, 80)} was tested on {len(tested):,} of {len(run.cases):,} cases. "
                f"It made no form of {some_of(others, 3)}."
            )
    if failed := [label for label, count in replies.items() if not count]:
        yield f"No trial with {some_of(failed)} got a reply, so that is untested."
