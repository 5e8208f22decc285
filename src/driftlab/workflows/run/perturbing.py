"""Loads the perturbations that a job's settings ask for, and keeps the forms that differ."""

from collections.abc import Mapping, Sequence

from driftlab.config.validation import with_changes
from driftlab.core.errors import DriftlabError
from driftlab.core.functions import find_function
from driftlab.core.names import CONTEXT_ORDER, FORMATTING, OPTION_ORDER
from driftlab.core.records import Case, WireRequest
from driftlab.core.settings import GivenFunction, Settings
from driftlab.tasks.forms import Perturbations, Rewordings
from driftlab.tasks.rewrites import BUILT_IN

_NEEDS = {
    OPTION_ORDER: (
        "It needs a `choices` column, or options on lines that are lettered from A in the last "
        "thing that the user says. No option may name another"
    ),
    CONTEXT_ORDER: "It needs task=rag with several passages, or a `context` column that is a list",
    FORMATTING: "It needs a prompt that is sent as text",
}


def perturbations_of(settings: Settings, rewordings: Rewordings | None) -> Perturbations:
    built_in, functions = [], {}
    for given in settings.perturb:
        if given in BUILT_IN:
            built_in.append(given)
        elif isinstance(given, GivenFunction):
            functions[str(given).rpartition(":")[2].rpartition(".")[2].strip("<>")] = given.function
        elif ":" in given:
            functions[given.rpartition(":")[2]] = find_function(given, "perturb")
        else:
            raise DriftlabError(
                f"perturb names {given}. It takes {', '.join(BUILT_IN)}, or module:function."
            )
    found = Perturbations(
        built_in, functions, settings.swap, {} if rewordings is None else rewordings
    )
    if len(set(found.names)) < len(settings.perturb) + len(settings.swap):
        raise DriftlabError("Two of `perturb` and `swap` have one name. Remove or rename one.")
    return found


def without_unchanged_forms(
    cases: Sequence[Case], requests: Mapping[str, WireRequest], asked: Perturbations
) -> tuple[Case, ...]:
    """Drop the forms that send what their original does. Refuse a perturbation with no other."""
    sent = {case.id: (requests[case.id], case.turns) for case in cases}
    kept = tuple(c for c in cases if not c.form or sent[c.id] != sent[c.form.original])
    applied = {case.form.perturbation for case in kept if case.form}
    for name in (*asked.names, *(case.form.perturbation for case in cases if case.form)):
        if name not in applied:
            takes = f"Have task.template, your function or your service take the column {name}"
            fix = takes if name in asked.swaps else _NEEDS.get(name, "Have it change what is sent")
            raise DriftlabError(f"The perturbation {name} changes no case's request. {fix}.")
    return kept


def check_forms(settings: Settings, has_forms: bool) -> None:
    if settings.gate.max_excess_flip_rate is not None and not has_forms:
        raise DriftlabError(
            "gate.max_excess_flip_rate needs a perturbation. Set perturb or swap.COLUMN, add rows "
            "with an `original`, or give analyze a --perturbation-field."
        )
    if settings.gate.stop_early and has_forms:
        raise DriftlabError("A perturbation is tested on all its repeats. Remove gate.stop_early.")


def unperturbed(settings: Settings) -> Settings:
    """Return the settings without `perturb`, so that no function of the user's runs again."""
    return with_changes(settings, {"perturb": [], "gate.max_excess_flip_rate": None})
