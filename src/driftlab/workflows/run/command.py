"""`driftlab run`: one job, or a sweep of them under one parent."""

from collections.abc import Sequence
from pathlib import Path

from driftlab.config.compose import compose
from driftlab.config.project import with_project_defaults
from driftlab.core.settings import Functions
from driftlab.workflows.run.outcome import Observer, Outcome
from driftlab.workflows.run.outputs import clearing_gate_files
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
    """Run an experiment, or a Hydra sweep of them.

    Bad input raises `DriftlabError` before any call. After that, a job that stops has the verdict
    "error", and the other jobs go on.

    Args:
        overrides: Settings as on the command line, such as "task=sql".
        sweep: Whether comma-separated values are swept over, as with `-m`.
        config_dir: A folder of your own config groups. The default is `driftlab-conf`, if it
            exists.
        levels: Your own rules for sameness, as functions by name.
        checks: Your own checks of one reply, as functions by name.
        observer: Receives notes and progress.

    Returns:
        An `Outcome` for each job, and none for a dry run.

    Example:
        (outcome,) = driftlab.run(["provider=ollama", "task=sql", "repeats=5"])
    """
    with Session(observer) as session:
        overrides, config_dir = with_project_defaults(overrides, config_dir, session.observer.note)
        with clearing_gate_files(overrides, config_dir):
            composition = compose(
                overrides, sweep=sweep, config_dir=config_dir, levels=levels, checks=checks
            )
        if composition.jobs[0].tracking.enabled and not composition.jobs[0].dry_run:
            session.tracker.start()
        # Only now, so that a mistyped setting is reported at once and MLflow starts meanwhile.
        from driftlab.workflows.run.dispatch import run_composition

        return run_composition(composition, session)
