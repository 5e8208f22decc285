"""`driftlab sync`: log bundles and their approvals to MLflow. Doing it again changes nothing."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from driftlab.config.compose import compose
from driftlab.core.errors import DriftlabError, TrackingError
from driftlab.reports.report import sweep_report
from driftlab.reports.results.sweep import summarize_sweep
from driftlab.tracking.entries import halted_entry, run_entry, sweep_entry
from driftlab.tracking.messages import RunRef
from driftlab.workflows.approve import log_approvals
from driftlab.workflows.run.finish_sweep import with_switches
from driftlab.workflows.run.outcome import Outcome, sealed_jobs, sealed_outcome
from driftlab.workflows.run.overrides import require_allowed_overrides
from driftlab.workflows.run.session import Session, stored_ref
from driftlab.workflows.stored.find import RunName, find_folders
from driftlab.workflows.stored.sealed import load_sealed


def sync(runs: Sequence[RunName], overrides: Sequence[str] = ()) -> list[Outcome]:
    """Verify bundles, and log them to MLflow. Doing it again changes nothing.

    Args:
        runs: Bundle folders, globs, zips, MLflow run ids, or `mlflow:EXPERIMENT`.
        overrides: Only "tracking.experiment=NAME". The default is the experiment that each run
            names.

    Returns:
        An `Outcome` for each bundle, with its `mlflow_run_id`.

    Example:
        driftlab.sync(["runs"])
    """
    require_allowed_overrides(overrides, ["tracking.experiment"], "sync")
    experiment = compose(overrides).jobs[0].tracking.experiment if overrides else None
    outcomes, refusals = [], []
    families: dict[RunRef, list[Outcome]] = defaultdict(list)
    with find_folders(runs) as folders, Session(None) as session:
        session.tracker.start()
        for folder in folders:
            try:
                run, summary = load_sealed(folder)
            except DriftlabError as error:  # one bad bundle must not keep the others out
                refusals.append(error)
                continue
            ref = stored_ref(run.info, experiment or run.info.config["tracking"]["experiment"])
            session.log(ref, partial(run_entry, folder, run, summary))
            outcomes.append(sealed_outcome(folder, run, summary))
            if ref.parent:
                families[ref.parent].append(outcomes[-1])
        for parent, children in families.items():
            sweep = summarize_sweep(sealed_jobs(with_switches(children)))
            entry = halted_entry(sweep.verdict)
            if parent.kind == "sweep":
                entry = sweep_entry(sweep, sweep_report(sweep))
            session.tracker.result(session.tracker.log_if_unfinished(parent, entry))
        outcomes = session.with_mlflow_ids(outcomes)
        if session.failure:
            raise TrackingError(f"{session.failure} Check MLFLOW_TRACKING_URI, and sync again.")
        for outcome in outcomes:
            assert outcome.bundle
            log_approvals(session.tracker, outcome.bundle, outcome.run_id)
    if refusals:
        worst = min(refusals, key=lambda error: error.exit_code)
        raise type(worst)(f"Logged {len(outcomes)} of {len(folders)} bundles. {worst}")
    return outcomes
