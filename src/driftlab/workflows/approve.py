"""`driftlab approve`: sign a statement about a sealed bundle, and leave the bundle as it is."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from driftlab.bundle.approvals import MAX_NOTE_LENGTH, read_approvals, write_approval
from driftlab.bundle.signing import load_signing_key
from driftlab.config.compose import compose
from driftlab.core.errors import DriftlabError, TrackingError
from driftlab.core.phrases import shell_path
from driftlab.reports.wording.doubts import explain
from driftlab.stats.alerts import blocking_alerts, why_blocked
from driftlab.stats.counting.verdicts import EXIT_CODES
from driftlab.tracking.client import Tracker
from driftlab.tracking.entries import run_entry
from driftlab.tracking.messages import ApprovalEntry
from driftlab.workflows.run.outcome import Observer
from driftlab.workflows.run.overrides import require_allowed_overrides
from driftlab.workflows.run.session import Session, stored_ref
from driftlab.workflows.stored.find import RunName, find_bundles, only_one
from driftlab.workflows.stored.sealed import load_rescored, load_sealed

_SETTINGS = ("gate.allow_alerts", "tracking.enabled", "tracking.experiment")


def approve(
    run: RunName,
    overrides: Sequence[str] = (),
    *,
    key: str | Path,
    note: str = "",
    observer: Observer | None = None,
) -> dict[str, Any]:
    """Sign an approval of a sealed bundle. The bundle itself does not change.

    Args:
        run: A bundle folder, a zip, or an MLflow run id.
        overrides: Settings as on the command line, such as "gate.allow_alerts=[one_reply]".
        key: The file of a private key, from `driftlab keygen`.
        note: Text that is signed with the approval.
        observer: Receives notes and progress.

    Returns:
        The object that `driftlab approve --json` prints.

    Example:
        driftlab.approve("approved", key="validator.key", note="Fit for use.")
    """
    require_allowed_overrides(overrides, _SETTINGS, "approve")
    if len(note) > MAX_NOTE_LENGTH:
        raise DriftlabError(f"The note has over {MAX_NOTE_LENGTH:,} characters. Shorten it.")
    signing_key = load_signing_key(Path(key).expanduser(), "--key")
    settings = compose(overrides).jobs[0]
    tracking, asked_to_log = settings.tracking, any("tracking." in each for each in overrides)
    with Session(observer) as session, find_bundles([run], session.tracker) as found:
        bundle = only_one(found.bundles, run)
        loaded, summary = load_sealed(folder := bundle.folder)
        # Scored afresh, since an earlier release, or an edit, may have left an alert out.
        today = load_rescored(folder, (loaded, summary))[1]
        if cause := why_blocked(blocking_alerts(today), settings.gate.allow_alerts):
            raise DriftlabError(f"{run} was not approved, since {explain(cause)}.")
        if not (bundle.home or tracking.enabled):
            raise DriftlabError(f"Only MLflow has {run}, so the approval needs tracking.enabled.")
        home = bundle.home or session.tracker.ask("bundles:local_bundle_folder", loaded.info.id)
        approval = write_approval(folder, home or folder.parent, signing_key, note)
        if approval.file.parent != folder.parent:  # the bundle was unzipped or downloaded
            (folder.parent / approval.file.name).write_bytes(approval.file.read_bytes())
        if EXIT_CODES[summary["verdict"]]:
            session.observer.note(f"You are approving a run whose verdict is {summary['verdict']}.")
        elif EXIT_CODES[today["verdict"]]:
            session.observer.note(f"By today's rules, its verdict is {today['verdict']}.")

        info, mlflow_id = loaded.info, None
        recorded = info.config["tracking"]
        try:
            if tracking.enabled and (recorded["enabled"] or asked_to_log):
                ref = stored_ref(info, tracking.experiment or recorded["experiment"])
                tracker = session.tracker
                tracker.result(tracker.log(ref, run_entry(folder, loaded, summary)))
            if tracking.enabled and session.tracker.has_store:
                mlflow_id = log_approvals(session.tracker, folder, info.id)
        except TrackingError as error:
            if not home:
                raise
            kept = shell_path(run if bundle.home else home / info.id)
            session.observer.note(
                f"Not logged. {str(error).rstrip('.')}. The approval is kept. "
                f"To log it later: driftlab sync {kept}"
            )
        return approval.to_json() | {
            "file": str(approval.file) if home else None,
            "run_id": info.id,
            "verdict": summary["verdict"],
            "mlflow_run_id": mlflow_id,
        }


def log_approvals(tracker: Tracker, bundle: Path, run_id: str) -> str | None:
    """Add a run's intact approvals to its MLflow run. Return that run's id, if there is one."""
    entries = [ApprovalEntry(str(a.file), a.key, a.time, a.note) for a in read_approvals(bundle)[0]]
    found: str | None = tracker.ask("bundles:add_approvals", run_id, entries) if entries else None
    return found
