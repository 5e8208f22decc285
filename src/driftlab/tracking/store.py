"""The MLflow operations. Only the worker process imports this."""

import getpass
import json
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException
from mlflow.store.db.db_types import DATABASE_ENGINES
from mlflow.utils.uri import get_uri_scheme

from driftlab.errors import TrackingError
from driftlab.tracking.environment import sqlite_path
from driftlab.tracking.messages import Entry, Logged, RunRef
from driftlab.tracking.trace_store import delete_traces, log_traces
from driftlab.tracking.view import VIEW_KEY, VIEW_TAG, view_state

ID_TAG = "driftlab.run_id"
_KIND_TAG = "driftlab.kind"
_DIGEST_TAG = "driftlab.digest"
_WRITER_TAG = "driftlab.writer"
_BUNDLE_TAG = "driftlab.bundle"
_PARENT_TAG = "mlflow.parentRunId"
_BUNDLE = "bundle"
_RETRY_AFTER_S = 30


class Store:
    def __init__(self, uri: str, progress: Callable[[], None]) -> None:
        self._uri = uri
        self._progress = progress
        self._writer = uuid.uuid4().hex
        self._known: dict[str, str] = {}  # driftlab id to MLflow run id
        self._running: set[str] = set()
        self._outage: tuple[float, Exception] | None = None

    def warm_up(self) -> None:
        """Do the slow start of a store that exists, while the calls are still being planned."""
        if (path := sqlite_path(self._uri)) and path.exists():
            with suppress(Exception):  # the first command meets the same error, and reports it
                _ = self._client

    def do(self, command: str, *arguments: Any) -> Any:
        # One time-out for a sweep, not one for each of its jobs.
        if self._outage and time.monotonic() - self._outage[0] < _RETRY_AFTER_S:
            raise self._outage[1]
        started = time.monotonic()
        try:
            return getattr(self, command)(*arguments)
        except Exception as error:
            if time.monotonic() - started > 5:
                self._outage = time.monotonic(), error
            raise

    def open(self, ref: RunRef, bundle: str | None) -> Logged:
        run = self._run(ref)
        tags = {_WRITER_TAG: self._writer} | ({_BUNDLE_TAG: bundle} if bundle else {})
        self._client.log_batch(run.info.run_id, tags=[RunTag(*tag) for tag in tags.items()])
        self._client.update_run(run.info.run_id, status="RUNNING")
        self._running.add(run.info.run_id)
        return Logged(run.info.run_id, run.info.experiment_id)

    def log(self, ref: RunRef, entry: Entry) -> Logged:
        client, run = self._client, self._run(ref)
        run_id = run.info.run_id
        logged_before = run.data.tags.get(_DIGEST_TAG)
        if entry.digest is None or entry.digest != logged_before:
            self._running.add(run_id)
            self._log_values(run, entry)
            self._log_files(run_id, entry)
            if not ref.is_new:
                delete_traces(client, run)
            log_traces(client, run, entry.traces, self._progress)
            if entry.digest:  # last, so that a half-logged run is logged again by `sync`
                client.set_tag(run_id, _DIGEST_TAG, entry.digest)
        if ref.kind != "run" and ref.is_new:
            for child in self._children(run):
                if child.info.status == "RUNNING":  # its worker died
                    client.set_terminated(child.info.run_id, "KILLED")
        client.set_terminated(run_id, entry.status)
        self._running.discard(run_id)
        return Logged(run_id, run.info.experiment_id)

    def log_if_unfinished(self, ref: RunRef, entry: Entry) -> None:
        run = self._run(ref)
        owner = run.data.tags.get(_WRITER_TAG)  # the command that opened it may still be at work
        if "verdict" not in run.data.tags and not (owner and run.info.status == "RUNNING"):
            self.log(ref, entry)

    def fetch(self, run_id: str, into: str, in_place: bool) -> list[str]:
        run = self._client.get_run(run_id)
        runs = [run] if _BUNDLE_TAG in run.data.tags else self._children(run)[::-1]
        if run.info.status == "FINISHED":  # so any child that broke off was replaced, or a probe
            runs = [found for found in runs if _DIGEST_TAG in found.data.tags]
        if not runs:
            raise TrackingError(
                f"run {run_id} has no driftlab bundle. Give the id of a job or sweep."
            )
        return [self._download(found, Path(into), in_place) for found in runs]

    def page(self, name: str) -> str:
        """The UI's address for the named experiment, or else for that of the newest run."""
        if not (experiment := self._client.get_experiment_by_name(name)):
            newest = self._search(self._all_experiments(), f"tags.`{_KIND_TAG}` = 'run'")
            if not (run := next(newest, None)):
                return "/"
            experiment = self._client.get_experiment(run.info.experiment_id)
        address = f"/#/experiments/{experiment.experiment_id}/runs?workflowType=machine_learning"
        try:
            if experiment.tags.get(VIEW_TAG) != view_state():
                self._client.set_experiment_tag(experiment.experiment_id, VIEW_TAG, view_state())
        except MlflowException:  # someone who may only read still gets the plain table
            return address
        return f"{address}&viewStateShareKey={VIEW_KEY}"

    def abandon(self) -> None:
        """driftlab died: leave none of its runs running, unless a `resume` took one over."""
        for run_id in self._running:
            with suppress(Exception):
                if self._client.get_run(run_id).data.tags.get(_WRITER_TAG) == self._writer:
                    self._client.set_terminated(run_id, "KILLED")

    @cached_property
    def _client(self) -> MlflowClient:
        with self._alone():  # processes that create one SQLite store together crash migrating it
            if get_uri_scheme(self._uri) in DATABASE_ENGINES:
                from driftlab.tracking.schema import prepare_database  # a server needs no SQL

                prepare_database(self._uri)
            client = MlflowClient(self._uri)
            client.search_experiments(max_results=1)
        self._progress()
        return client

    def _alone(self) -> AbstractContextManager[Any]:
        path = sqlite_path(self._uri)
        return FileLock(f"{path}.lock") if path else nullcontext()

    def _run(self, ref: RunRef) -> Run:
        """Find the run, or create it."""
        client = self._client
        if run_id := self._known.get(ref.id):
            return client.get_run(run_id)
        tags = {ID_TAG: ref.id, _KIND_TAG: ref.kind, "mlflow.runName": ref.name}
        if ref.mlflow_run_id:
            client.log_batch(ref.mlflow_run_id, tags=[RunTag(*tag) for tag in tags.items()])
            run = client.get_run(ref.mlflow_run_id)
        elif not ref.is_new and (found := self._find(ref.id, self._all_experiments())):
            run = found
        else:
            parent = self._run(ref.parent) if ref.parent else None
            experiment = parent.info.experiment_id if parent else self._experiment(ref.experiment)
            tags |= {_PARENT_TAG: parent.info.run_id} if parent else {}
            tags |= {"mlflow.source.name": "driftlab", "mlflow.source.type": "LOCAL"}
            with suppress(OSError, KeyError):  # a container's user may have no name
                tags["mlflow.user"] = getpass.getuser()
            with self._alone():
                run = self._find(ref.id, [experiment]) or client.create_run(experiment, tags=tags)
        self._known[ref.id] = run.info.run_id
        return run

    def _experiment(self, name: str) -> str:
        client = self._client
        if not (experiment := client.get_experiment_by_name(name)):
            # The tag makes the UI open on the table of runs, not on an empty GenAI overview.
            tags = {"mlflow.experimentKind": "custom_model_development"}
            try:
                return str(client.create_experiment(name, tags=tags))
            except MlflowException:
                if not (experiment := client.get_experiment_by_name(name)):  # not a lost race
                    raise
        if experiment.lifecycle_stage != "active":
            raise TrackingError(f"the experiment {name} is deleted. Restore it, or choose another.")
        return str(experiment.experiment_id)

    def _all_experiments(self) -> list[str]:
        return [experiment.experiment_id for experiment in self._client.search_experiments()]

    def _find(self, driftlab_id: str, experiments: list[str]) -> Run | None:
        return next(self._search(experiments, f"tags.`{ID_TAG}` = '{driftlab_id}'"), None)

    def _children(self, run: Run) -> list[Run]:
        query = f"tags.`{_PARENT_TAG}` = '{run.info.run_id}'"
        return list(self._search([run.info.experiment_id], query))

    def _search(self, experiments: list[str], query: str) -> Iterator[Run]:
        page = self._client.search_runs(experiments, query)
        yield from page
        while page.token:
            page = self._client.search_runs(experiments, query, page_token=page.token)
            yield from page

    def _log_values(self, run: Run, entry: Entry) -> None:
        tags, note = dict(entry.tags), entry.note
        if entry.bundle:
            tags[_BUNDLE_TAG] = entry.bundle
        if entry.tables:
            listed = [{"path": path, "type": "table"} for path in entry.tables]
            tags["mlflow.loggedArtifacts"] = json.dumps(listed)
        if entry.links:
            experiments = self._all_experiments()
            linked = [found for id_ in entry.links if (found := self._find(id_, experiments))]
            tags["linked_runs"] = ",".join(found.info.run_id for found in linked)
            for found in linked:
                address = f"#/experiments/{found.info.experiment_id}/runs/{found.info.run_id}"
                note += f"\n\n[{found.data.tags[ID_TAG]}]({address})"
        if note:
            tags["mlflow.note.content"] = note
        now = int(time.time() * 1000)
        self._client.log_batch(
            run.info.run_id,
            metrics=[Metric(name, value, now, 0) for name, value in entry.metrics.items()],
            # Params cannot change, and `mlflow run` logs its own first.
            params=[Param(k, v) for k, v in entry.params.items() if k not in run.data.params],
            tags=[RunTag(*tag) for tag in tags.items()],
        )
        self._progress()

    def _log_files(self, run_id: str, entry: Entry) -> None:
        with tempfile.TemporaryDirectory(prefix="driftlab-") as scratch:
            texts = entry.texts | {path: _table(rows) for path, rows in entry.tables.items()}
            for name, text in texts.items():
                Path(scratch, name).write_text(text, "utf-8", "backslashreplace")
            if texts:
                self._client.log_artifacts(run_id, scratch)
        if entry.bundle and entry.digest:
            for file in sorted(Path(entry.bundle).iterdir()):
                self._client.log_artifact(run_id, str(file), _BUNDLE)
                self._progress()

    def _download(self, run: Run, into: Path, in_place: bool) -> str:
        tags, run_id = run.data.tags, run.info.run_id
        if in_place and (original := tags.get(_BUNDLE_TAG)) and Path(original).is_dir():
            return str(original)
        if _DIGEST_TAG not in tags:
            raise TrackingError(
                f"run {run_id} ({run.info.status}) has no finished bundle. Resume or sync it on "
                "the machine where it ran."
            )
        target = into / Path(tags[ID_TAG]).name
        into.mkdir(parents=True, exist_ok=True)
        if not target.exists():
            with tempfile.TemporaryDirectory(prefix=".fetch-", dir=into) as scratch:
                shutil.move(self._client.download_artifacts(run_id, _BUNDLE, scratch), target)
        self._progress()
        return str(target)


def _table(rows: list[dict[str, Any]]) -> str:
    """The file that `log_table` writes. That function appends, which would double a resumed run."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    return json.dumps({"columns": columns, "data": [[r.get(c) for c in columns] for r in rows]})
