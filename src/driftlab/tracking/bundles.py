"""Finds and downloads the bundles in an MLflow store, and records their approvals.

The public functions run in the worker process. Call them through `Tracker.ask`.
"""

import json
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Run, RunTag

from driftlab.core.errors import TrackingError
from driftlab.core.hashing import hash_file
from driftlab.tracking.lookup import Lookup, all_pages
from driftlab.tracking.messages import ApprovalEntry
from driftlab.tracking.run_writer import BUNDLE_FOLDER
from driftlab.tracking.tags import (
    APPROVED_BY_PREFIX,
    APPROVED_TAG,
    BUNDLE_TAG,
    DIGEST_TAG,
    FOLDER_TAG,
    ID_TAG,
    KIND_TAG,
    NOT_LOGGED_PREFIX,
)
from driftlab.tracking.values import param_value

Progress = Callable[[], None]

_APPROVALS_FOLDER = "approvals"


def fetch(
    client: MlflowClient, progress: Progress, run_id: str, into: Path, in_place: bool
) -> list[Path]:
    """Return the bundle of a job, or those of a sweep's jobs. See `Tracker.fetch`."""
    run = client.get_run(run_id)
    runs = [run] if BUNDLE_TAG in run.data.tags else Lookup(client, progress).children(run)[::-1]
    if run.info.status == "FINISHED":  # then an unfinished child was replaced, or was only a probe
        sealed = {DIGEST_TAG, f"{NOT_LOGGED_PREFIX}values", f"{NOT_LOGGED_PREFIX}artifacts"}
        runs = [found for found in runs if sealed & found.data.tags.keys()]
    if not runs:
        raise TrackingError(f"run {run_id} has no driftlab bundle. Give the id of a job or sweep.")
    return [
        Path(original)
        if in_place and (original := found.data.tags.get(BUNDLE_TAG)) and Path(original).is_dir()
        else _download(client, progress, found, into)
        for found in runs
    ]


def fetch_experiment(
    client: MlflowClient, progress: Progress, name: str, into: Path, in_place: bool
) -> tuple[list[Path], dict[str, tuple[float, dict[str, str]]]]:
    """Return the bundles, oldest first, and each unfinished job's start time and params by id."""
    runs = _search(client, progress, name, f"tags.`{KIND_TAG}` = 'run'")[::-1]
    unfinished = {
        run.data.tags[ID_TAG]: (run.info.start_time / 1000, dict(run.data.params))
        for run in runs
        if DIGEST_TAG not in run.data.tags
    }
    if len(unfinished) == len(runs):
        raise TrackingError(f"the experiment {name} has no finished driftlab run.")
    finished = (run for run in runs if DIGEST_TAG in run.data.tags)
    return [
        (_unchanged_local_bundle(progress, run) if in_place else None)
        or _download(client, progress, run, into)
        for run in finished
    ], unfinished


def latest_approved(client: MlflowClient, progress: Progress, name: str, key: str | None) -> str:
    """Return the id of the run approved last, by `key` if given. No signature is checked here."""
    tag = _key_tag(key) if key else APPROVED_TAG
    runs = _search(client, progress, name, f"tags.`{tag}` LIKE '%'")
    if not runs:
        raise TrackingError(
            f"no run of the experiment {name or 'in use'} is approved"
            f"{f' by the key {key}' if key else ''}. Approve one with `driftlab approve`."
        )
    return str(max(runs, key=lambda run: run.data.tags[tag]).info.run_id)


def mlflow_id(client: MlflowClient, progress: Progress, driftlab_id: str) -> str | None:
    run = Lookup(client, progress).run(driftlab_id)
    return str(run.info.run_id) if run else None


def local_bundle_folder(client: MlflowClient, progress: Progress, driftlab_id: str) -> Path | None:
    """Return the folder that contains the run's bundle, if it is on this machine and unchanged."""
    run = Lookup(client, progress).run(driftlab_id)
    bundle = _unchanged_local_bundle(progress, run) if run else None
    return bundle.parent if bundle else None


def add_approvals(
    client: MlflowClient, progress: Progress, driftlab_id: str, approvals: Sequence[ApprovalEntry]
) -> str | None:
    """Log approvals to a run. Return its MLflow id, or None if it is not in the store."""
    if not (run := Lookup(client, progress).run(driftlab_id)):
        return None
    tags: dict[str, str] = {}
    for approval in approvals:
        client.log_artifact(run.info.run_id, approval.file, _APPROVALS_FOLDER)
        known = run.data.tags | tags
        if approval.time > known.get(tag := _key_tag(approval.key), ""):
            tags[tag] = approval.time
        if approval.time > known.get(APPROVED_TAG, ""):
            tags[APPROVED_TAG] = approval.time
            tags |= {"approved_by": approval.key, "approval_note": param_value(approval.note)}
    client.log_batch(run.info.run_id, tags=[RunTag(*tag) for tag in tags.items()])
    return str(run.info.run_id)


def _key_tag(key: str) -> str:
    return APPROVED_BY_PREFIX + key.removeprefix("sha256:")


def _search(client: MlflowClient, progress: Progress, name: str, query: str) -> list[Run]:
    experiment = Lookup(client, progress).experiment_to_read(name)
    return list(all_pages(partial(client.search_runs, [experiment.experiment_id], query)))


def _unchanged_local_bundle(progress: Progress, run: Run) -> Path | None:
    """Return the run's original bundle, if it is on this machine and matches what was logged."""
    progress()
    with suppress(KeyError, OSError):
        bundle = Path(run.data.tags[BUNDLE_TAG])
        found = {file.name: hash_file(file) for file in bundle.iterdir()}
        found.pop("signature.json", None)  # the manifest cannot list it
        if found.pop("manifest.json") == run.data.tags[DIGEST_TAG]:
            manifest = json.loads((bundle / "manifest.json").read_bytes())
            return bundle if found == manifest["files"] else None
    return None


def _download(client: MlflowClient, progress: Progress, run: Run, into: Path) -> Path:
    """Download the run's bundle, and put its approvals in the same parent folder."""
    tags, run_id = run.data.tags, run.info.run_id
    if DIGEST_TAG not in tags:
        raise TrackingError(
            f"run {run_id} ({run.info.status}) has no finished bundle. Resume or sync it on "
            "the machine where it ran."
        )
    target = into / Path(tags[ID_TAG]).name
    into.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".fetch-", dir=into) as scratch:
        if not target.exists():
            shutil.move(client.download_artifacts(run_id, BUNDLE_FOLDER, scratch), target)
        if APPROVED_TAG in tags:
            folder = Path(client.download_artifacts(run_id, _APPROVALS_FOLDER, scratch))
            for file in folder.glob("approval_*.json"):
                file.replace(into / file.name)
    progress()
    return target


def sweep_id_and_folder(
    client: MlflowClient, progress: Progress, run_id: str
) -> tuple[str, str | None] | None:
    """Return the sweep's id and output folder, or None if this run is not a sweep's parent."""
    tags = client.get_run(run_id).data.tags
    return (tags[ID_TAG], tags.get(FOLDER_TAG)) if tags.get(KIND_TAG) == "sweep" else None
