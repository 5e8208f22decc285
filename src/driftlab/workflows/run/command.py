"""`driftlab run`: one job, or a sweep of them under one parent."""

from collections.abc import Sequence
from pathlib import Path

from driftlab.config.compose import compose
from driftlab.config.project import with_project_defaults
from driftlab.core.settings import Functions
from driftlab.workflows.run.outcome import Observer, Outcome
from driftlab.workflows.run.outputs import clearing_junit
from driftlab.workflows.run.session import Session


def run(
    overrides: Sequence[str] = (),
    *,
    sweep: bool = False,
    config_dir: str | Path | None = None,
    levels: Functions | None = None,
    checks: Functions | None = None,
    observer: Observer | None = None,
) -> list[Outcome]:
    """Run with Hydra overrides such as "task=sql", and return an outcome for each job.

    Bad input raises `DriftlabError` before any call. After that, a job that stops has the
    verdict "error", and the other jobs go on. A dry run returns no outcomes.
    """
    with Session(observer) as session:
        overrides, config_dir = with_project_defaults(overrides, config_dir, session.observer.note)
        with clearing_junit(overrides, config_dir):
            composition = compose(
                overrides, sweep=sweep, config_dir=config_dir, levels=levels, checks=checks
            )
        if composition.jobs[0].tracking.enabled and not composition.jobs[0].dry_run:
            session.tracker.start()
        # Only now, so that a mistyped setting is reported at once and MLflow starts meanwhile.
        from driftlab.workflows.run.dispatch import run_composition

        return run_composition(composition, session)
