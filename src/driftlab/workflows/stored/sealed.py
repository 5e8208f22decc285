"""Verifies and loads a sealed bundle, either as it was sealed or as today's rules score it."""

from dataclasses import replace
from pathlib import Path

from driftlab.bundle import reader
from driftlab.bundle.reading_rules import (
    READING_RULES,
    must_be_read_again,
    with_current_reader,
)
from driftlab.bundle.verify import Verification, verify_bundle
from driftlab.core.errors import BundleError, UnfinishedError
from driftlab.core.phrases import some_of
from driftlab.core.records import DecisionSettings, Run
from driftlab.reports.commands import how_to_finish
from driftlab.reports.results.summary import summarize
from driftlab.scoring.judging import recorded_levels, score_pairs_and_checks
from driftlab.stats.counting.summary_types import Summary
from driftlab.tasks.reader import checker_from_settings, read_outputs

Sealed = tuple[Run, Summary]


def load_sealed(folder: Path) -> tuple[Run, Summary]:
    """Verify a bundle, and return its run and summary as they were sealed."""
    if not (result := _verified(folder)).sealed:
        raise UnfinishedError(
            f"{folder} is unfinished. {how_to_finish(reader.read_info(folder), folder)}"
        )
    return load_verified(result)


def load_verified(result: Verification) -> tuple[Run, Summary]:
    """Load the run and summary of a bundle that has verified as sealed and intact."""
    if result.run and result.summary:
        return result.run, result.summary
    folder = result.bundle
    unread = reader.read_unscored_run(folder, reader.read_plan(folder))
    return reader.with_answers(folder, unread), reader.read_summary(folder)


def load_for_rescoring(
    folder: Path, verified: Sealed | None = None, *, given: DecisionSettings | None = None
) -> tuple[Run, Summary]:
    """Return the run with its raw responses parsed by today's rules, and its sealed summary.

    `verified` is what `load_sealed` gave, if the caller has it already. `given` has the fields that
    the user names now, which an earlier release did not ask for.
    """
    run, summary = verified or load_sealed(folder)
    run = replace(run, info=with_current_reader(run.info, given))
    if not must_be_read_again(run.info):
        return run, summary
    plan = reader.read_plan(folder)
    today = plan.with_trials(trial for _, trial in reader.reparsed_trials(folder, plan, given))
    pairs = zip(today.cases_and_forms, run.cases_and_forms, strict=True)
    return run.with_results(replace(b, trials=a.trials, fields={}) for a, b in pairs), summary


def load_rescored(folder: Path, verified: Sealed | None = None) -> tuple[Run, Summary]:
    """Score a stored run afresh, so that no edited sentence or ranking reaches a page."""
    stored, sealed = load_for_rescoring(folder, verified)
    run = score_pairs_and_checks(read_outputs(stored))
    summary = summarize(run, sealed["comparison"])
    if stored.info.rules != READING_RULES:
        summary["warnings"].append(
            "An earlier release sealed this run, with the verdict "
            f"{sealed['verdict']}. It was read and scored again here, by today's rules."
        )
    return run, summary


def load_as_it_stands(folder: Path) -> tuple[Run, Summary]:
    """Score a stored run afresh. An open one is scored by the trials that it has so far."""
    if (result := _verified(folder)).sealed:
        return load_rescored(folder, load_verified(result))
    plan = reader.read_plan(folder)
    run = plan.with_trials(trial for _, trial in reader.reparsed_trials(folder, plan))
    info = with_current_reader(plan.info)
    warnings = [f"This run is open, so its figures may still change. {how_to_finish(info, folder)}"]
    if checker_from_settings(info.reader) is None:
        info = replace(info, reader=replace(info.reader, kind="prompt"))
        warnings.append("Its task is not run here, so its replies were read as plain text.")
    if recorded_levels(info) or info.checks or info.judge:
        warnings.append("Its judge, levels and checks are applied only when it is finished.")
    info = replace(info, levels={}, checks={}, judge=None, stopping=None)
    gate = {name: value for name, value in info.config["gate"].items() if name.startswith("allow_")}
    info = replace(info, config={**info.config, "gate": gate})
    run = score_pairs_and_checks(read_outputs(replace(run, info=info)))
    summary = summarize(run)
    return run, summary | {"verdict": "incomplete", "warnings": warnings + summary["warnings"]}


def _verified(folder: Path) -> Verification:
    result = verify_bundle(folder)
    if result.problems:
        raise BundleError(
            f"{folder} does not verify: {some_of(result.problems, 3)}. Use an intact copy."
        )
    return result
