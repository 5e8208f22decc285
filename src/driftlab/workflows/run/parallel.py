"""Sends a sweep's jobs to the workers of a Hydra launcher, and brings their bundles back."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from driftlab.config.compose import Launcher
from driftlab.config.launch import launch, parallel_jobs
from driftlab.core.errors import DriftlabError, TrackingError
from driftlab.workflows.run.execute import JobContext, execute
from driftlab.workflows.run.jobs import Job
from driftlab.workflows.run.outcome import Observer, Outcome
from driftlab.workflows.run.session import Session


def launch_jobs(
    launcher: Launcher, jobs: Sequence[Job], places: Sequence[JobContext], session: Session
) -> list[Outcome]:
    parent = places[0].parent
    if parent and jobs[0].settings.tracking.enabled:
        try:  # the parent must exist before several workers look for it
            opened = session.tracker.result(session.tracker.open(parent))
            parent = replace(parent, mlflow_run_id=opened.run_id)
        except TrackingError as error:
            if launcher.name != "joblib":
                raise TrackingError(f"{error} A cluster needs it to return the bundles.") from None
    at_once = parallel_jobs(launcher, len(jobs))
    placed = [replace(place, parent=parent, parallel_jobs=at_once) for place in places]
    session.observer.note(f"Launching {len(jobs)} jobs with {launcher.name}.")
    try:
        results = launch(
            launcher, partial(_run_on_worker, jobs, placed, session.tracker.uri), len(jobs)
        )
    except Exception as error:
        cause = " ".join(str(error).split())[:300]
        raise DriftlabError(
            f"The {launcher.name} launcher failed: {type(error).__name__}: {cause} Jobs that "
            "finished are kept, and `driftlab resume` finishes a bundle that a worker left open."
        ) from error
    outcomes = []
    for job, (outcome, notes) in zip(jobs, results, strict=True):
        for note in notes:
            session.observer.note(note)
        outcomes.append(_with_local_bundle(outcome, Path(job.settings.output_dir), session))
    return outcomes


class _NoteCollector(Observer):
    def __init__(self) -> None:
        self.notes: list[str] = []

    def note(self, message: str) -> None:
        self.notes.append(message)


def _run_on_worker(
    jobs: Sequence[Job], places: Sequence[JobContext], tracking_uri: str, number: int
) -> tuple[Outcome, list[str]]:
    observer = _NoteCollector()
    with Session(observer, tracking_uri) as session:
        outcome = execute(jobs[number], places[number], session)
        return session.with_mlflow_ids([outcome])[0], observer.notes


def _with_local_bundle(outcome: Outcome, output_dir: Path, session: Session) -> Outcome:
    if not outcome.summary or not outcome.bundle or outcome.bundle.exists():
        return outcome
    try:
        if outcome.mlflow_run_id:
            return replace(
                outcome, bundle=session.tracker.fetch(outcome.mlflow_run_id, output_dir)[0]
            )
    except TrackingError as error:
        session.observer.note(str(error))
    session.observer.note(f"The bundle {outcome.bundle} is only on the worker that ran it.")
    return outcome
