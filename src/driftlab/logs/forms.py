"""Settles which of a logged case's forms is the reference, with which the others are compared."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from driftlab.core.records import ORIGINAL, Case


def with_references(cases: Sequence[Case]) -> Iterator[Case]:
    """Yield the cases, in the order given, with each reference form made an ordinary case.

    Of the forms that a case has, it is the one named `original`, or else the first in the log.
    """
    forms = [case.form for case in cases if case.form]
    if len(forms) < len(cases):  # a bundle's trace, which marks its references
        known = {case.id for case in cases if not case.form}
        yield from (
            case if case.form and case.form.original in known else replace(case, form=None)
            for case in cases
        )
        return
    places = {name: at for at, name in enumerate(dict.fromkeys(form.name for form in forms))}
    references: dict[str, str] = {}
    for form in sorted(forms, key=lambda f: (f.name.casefold() != ORIGINAL, places[f.name])):
        references.setdefault(form.original, form.name)
    for case, form in zip(cases, forms, strict=True):
        if form.name == (reference := references[form.original]):
            yield replace(case, id=form.original, form=None)
        else:
            yield replace(case, form=replace(form, reference=reference))
