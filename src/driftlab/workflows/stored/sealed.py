"""Verifies and loads a sealed bundle, either as it was sealed or as today's rules score it."""

from dataclasses import replace
from pathlib import Path

from driftlab.bundle import reader
from driftlab.bundle.reading_rules import (
    READING_RULES,
    has_current_reply_rules,
    with_current_reader,
)
from driftlab.bundle.verify import Verification, verify_bundle
from driftlab.core.errors import BundleError, UnfinishedError
from driftlab.core.phrases import shell_path, some_of
from driftlab.core.records import Run
from driftlab.reports.results.summary import summarize
from driftlab.scoring.judging import score_pairs_and_checks
from driftlab.stats.counting.summary_types import Summary
from driftlab.tasks.reader import read_outputs

Sealed = tuple[Run, Summary]


def load_sealed(folder: Path) -> tuple[Run, Summary]:
    """Verify a bundle, and return its run and summary as they were sealed."""
    result = verify_bundle(folder)
    if result.problems:
        raise BundleError(
            f"{folder} does not verify: {some_of(result.problems, 3)}. Use an intact copy."
        )
    if not result.sealed:
        fix = f"Run: driftlab resume {shell_path(folder)}"
        if not reader.read_info(folder).resumable:
            fix = "A run of driftlab.measure cannot be resumed: move it away, and measure again."
        raise UnfinishedError(f"{folder} is unfinished. {fix}")
    return load_verified(result)


def load_verified(result: Verification) -> tuple[Run, Summary]:
    """Load the run and summary of a bundle that has verified as sealed and intact."""
    if result.run and result.summary:
        return result.run, result.summary
    folder = result.bundle
    unread = reader.read_unscored_run(folder, reader.read_plan(folder))
    return reader.with_answers(folder, unread), reader.read_summary(folder)


def load_for_rescoring(folder: Path, verified: Sealed | None = None) -> tuple[Run, Summary]:
    """Return the run with its raw responses parsed by today's rules, and its sealed summary.

    `verified` is what `load_sealed` gave, if the caller has it already.
    """
    run, summary = verified or load_sealed(folder)
    run = replace(run, info=with_current_reader(run.info))
    if has_current_reply_rules(run.info) or not run.info.subject.on_the_wire:
        return run, summary
    plan = reader.read_plan(folder)
    today = plan.with_trials(trial for _, trial in reader.reparsed_trials(folder, plan))
    pairs = zip(today.cases, run.cases, strict=True)
    cases = (
        replace(a, variants=b.variants, judgements=b.judgements, rulings=b.rulings)
        for a, b in pairs
    )
    return replace(run, cases=tuple(cases)), summary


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
