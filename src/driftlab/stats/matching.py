"""Pairs the cases of two runs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from driftlab.core.errors import DriftlabError
from driftlab.core.phrases import some_of
from driftlab.core.records import Case, CaseResult, Run

Pair = tuple[CaseResult, CaseResult]


def match_cases(baseline: Run, cases: Sequence[Case]) -> dict[str, CaseResult]:
    """Map the id of each of `cases` to its match in the baseline, by id or else by prompt."""
    by_id = {result.case.id: result for result in baseline.cases}
    found = {case.id: by_id.pop(case.id) for case in cases if case.id in by_id}
    by_prompt = {result.case.prompt: result for result in by_id.values() if result.case.prompt}
    for case in cases:
        if case.id not in found and case.prompt in by_prompt:
            found[case.id] = by_prompt.pop(case.prompt)
    if not found and len(cases) == 1 and baseline.info.settings.get("task", {}).get("prompt"):
        return {cases[0].id: baseline.cases[0]}  # one free prompt, reworded
    if not found:
        raise DriftlabError(
            f"Cannot compare with {baseline.info.id}: the runs share no case. It has "
            f"{some_of(by_id, 3)}, and the other has {some_of([c.id for c in cases], 3)}. "
            "Compare runs of the same cases."
        )
    return found


def pairs_with_forms(baseline: Run, candidate: Run, cases: Sequence[Pair]) -> list[Pair]:
    """Return these pairs of cases, and those of their forms.

    Where the runs took different forms as a case's reference, each is paired by its name.
    """
    ours, theirs = _named_forms(baseline), _named_forms(candidate)
    alike, crossed = [], list[Pair]()
    for old, new in cases:
        before, after = ours.get(old.case.id, {}), theirs.get(new.case.id, {})
        shared = [(before[label], after[label]) for label in before if label in after]
        if any((a is old) != (b is new) for a, b in shared):
            crossed += shared
        else:
            alike.append((old, new))
    return alike + crossed + _paired_forms(baseline, candidate, alike)


def _named_forms(run: Run) -> dict[str, dict[str, CaseResult]]:
    """Return each case's swapped or logged forms by label, with the case itself among them."""
    cases = {result.case.id: result for result in run.cases}
    found: dict[str, dict[str, CaseResult]] = defaultdict(dict)
    for result in run.forms:
        if (form := result.case.form) and form.column:
            found[form.original][replace(form, name=form.reference).label] = cases[form.original]
            found[form.original][form.label] = result
    return found


def _paired_forms(baseline: Run, candidate: Run, cases: Sequence[Pair]) -> list[Pair]:
    """Pair the forms that were sent alike, or by name where the case itself has been reworded."""
    originals = {new.case.id: (old.case, new.case) for old, new in cases}
    unpaired = defaultdict(list)
    for result in baseline.forms:
        assert result.case.form
        unpaired[result.case.form.original, result.case.form.perturbation].append(result)
    pairs = []
    for new in candidate.forms:
        if not ((form := new.case.form) and form.original in originals):
            continue
        before, after = originals[form.original]
        choices = unpaired[before.id, form.perturbation]
        named = [old for old in choices if old.case.form and old.case.form.name == form.name]
        alike = (old for old in (*named, *choices) if _input(old.case) == _input(new.case))
        if found := next(chain(alike, named if _input(before) != _input(after) else ()), None):
            choices.remove(found)
            pairs.append((found, new))
    return pairs


def _input(case: Case) -> tuple[object, ...]:
    logged = case.form.name if case.form and not case.messages else None  # its prompt may be blank
    return case.prompt, case.messages, case.turns, case.fields, logged


def paired_cases(baseline: Run, candidate: Run) -> list[Pair]:
    found = match_cases(baseline, [result.case for result in candidate.cases])
    return [(found[b.case.id], b) for b in candidate.cases if b.case.id in found]
