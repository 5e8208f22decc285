"""Carries out a `Tracker`'s commands in MLflow. Only the worker process imports this module."""

import getpass
import pkgutil
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Run, RunTag

from driftlab.tracking.environment import is_database, local_store
from driftlab.tracking.lookup import Lookup
from driftlab.tracking.messages import Entry, LoggedRun, RunRef
from driftlab.tracking.run_writer import RunWriter
from driftlab.tracking.tags import (
    BUNDLE_TAG,
    DIGEST_TAG,
    ID_TAG,
    JOBS_SEALED_TAG,
    KIND_TAG,
    PARENT_TAG,
    WRITER_TAG,
)

_RETRY_AFTER_S = 30
# Under its default order, the UI folds a sweep's jobs away. This spelling of it shows them.
_NEWEST_FIRST = "orderByKey=attributes.%60start_time%60&orderByAsc=false"


class Store:
    """One MLflow store. `progress` is called during long commands, to show they have not hung."""

    def __init__(self, uri: str, progress: Callable[[], None]) -> None:
        self._uri = uri
        self._progress = progress
        self._writer_id = uuid.uuid4().hex
        self._run_ids: dict[str, str] = {}  # driftlab id to MLflow run id
        self._running: set[str] = set()
        self._traced: set[str] = set()  # runs whose traces came ahead of their entry
        self._outage: tuple[float, Exception] | None = None

    def warm_up(self) -> None:
        """Open an existing local store now, which is slow, while the run is being planned."""
        if (path := local_store(self._uri)) and path.exists():
            with suppress(Exception):  # the first command meets the same error, and reports it
                _ = self._client

    def execute(self, command: str, *arguments: Any) -> Any:
        # After a slow failure, fail at once for a while, or each job of a sweep would time out.
        if self._outage and time.monotonic() - self._outage[0] < _RETRY_AFTER_S:
            raise self._outage[1]
        started = time.monotonic()
        try:
            return getattr(self, command)(*arguments)
        except Exception as error:
            if time.monotonic() - started > 5:
                self._outage = time.monotonic(), error
            raise

    def open(self, ref: RunRef, bundle: str | None) -> LoggedRun:
        run = self._find_or_create(ref)
        tags = {WRITER_TAG: self._writer_id} | ({BUNDLE_TAG: bundle} if bundle else {})
        self._client.log_batch(run.info.run_id, tags=[RunTag(*tag) for tag in tags.items()])
        self._client.update_run(run.info.run_id, status="RUNNING")
        self._running.add(run.info.run_id)
        return LoggedRun(run.info.run_id, run.info.experiment_id)

    def log(self, ref: RunRef, entry: Entry) -> LoggedRun:
        client = self._client
        linked = [found for id_ in entry.links if (found := self._lookup.run(id_))]
        run = self._find_or_create(ref, linked if ref.kind in ("comparison", "history") else ())
        run_id, ended = run.info.run_id, entry.ended_ms
        traces = () if run_id in self._traced else entry.traces
        entry = replace(entry, tags=dict(ref.tags) | entry.tags, traces=traces)
        writer = RunWriter(client, run, entry, self._progress)
        self._running.add(run_id)
        try:
            if entry.digest and entry.digest == run.data.tags.get(DIGEST_TAG):
                writer.log_missing()
            else:
                writer.log(linked)
            children = self._lookup.children(run) if ref.kind != "run" else []
            if ref.is_new:
                for child in children:
                    if child.info.status == "RUNNING":  # its worker died
                        client.set_terminated(child.info.run_id, "KILLED")
            elif children:
                ended = max(child.info.end_time or 0 for child in children)
        finally:  # a run ends even if the store refused a part of it
            client.set_terminated(run_id, entry.status, ended)
            self._running.discard(run_id)
        return LoggedRun(run_id, run.info.experiment_id)

    def log_traces(self, ref: RunRef, entry: Entry) -> None:
        run = self._find_or_create(ref)
        if RunWriter(self._client, run, entry, self._progress).log_traces() is None:
            self._traced.add(run.info.run_id)

    def log_if_unfinished(self, ref: RunRef, entry: Entry) -> None:
        run = self._find_or_create(ref)
        owner = run.data.tags.get(WRITER_TAG)  # the command that opened it may still be at work
        known, given = (int(tags.get(JOBS_SEALED_TAG, 0)) for tags in (run.data.tags, entry.tags))
        interrupted = run.info.status != "FINISHED" and given >= max(1, known)
        unfinished = "verdict" not in run.data.tags or interrupted
        if unfinished and not (owner and run.info.status == "RUNNING"):
            self.log(ref, entry)

    def runs_page(self, name: str | None) -> str:
        """Return the URL path of an experiment's table of runs in MLflow's UI."""
        if not (experiment := self._lookup.experiment_to_show(name)):
            return "/"
        page = f"/#/experiments/{experiment.experiment_id}"
        if self._uri.startswith("http"):  # before MLflow 3.4, `/runs` is not the table of runs
            return f"{page}?workflowType=machine_learning"
        return f"{page}/runs?workflowType=machine_learning&{_NEWEST_FIRST}"

    def ask(self, function: str, *arguments: Any) -> Any:
        found = pkgutil.resolve_name(f"driftlab.tracking.{function}")
        return found(self._client, self._progress, *arguments)

    def kill_open_runs(self) -> None:
        """Mark the open runs as killed once driftlab has died, unless `resume` took them over."""
        for run_id in self._running:
            with suppress(Exception):
                if self._client.get_run(run_id).data.tags.get(WRITER_TAG) == self._writer_id:
                    self._client.set_terminated(run_id, "KILLED")

    @cached_property
    def _client(self) -> MlflowClient:
        with (
            self._file_lock()
        ):  # two processes that create the same SQLite store at once would crash
            if is_database(self._uri):
                from driftlab.tracking.schema import prepare_database  # a server needs no SQL

                prepare_database(self._uri)
            client = MlflowClient(self._uri)
            client.search_experiments(max_results=1)
        self._progress()
        return client

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self._client, self._progress)

    def _file_lock(self) -> AbstractContextManager[Any]:
        path = local_store(self._uri)
        return FileLock(f"{path}.lock") if path else nullcontext()

    def _find_or_create(self, ref: RunRef, linked: Sequence[Run] = ()) -> Run:
        """Find or create the run. By default, it joins the last linked run's experiment."""
        client, lookup = self._client, self._lookup
        if run_id := self._run_ids.get(ref.id):
            return client.get_run(run_id)
        if ref.mlflow_run_id:
            run = self._claim(ref, ref.mlflow_run_id)
        elif not ref.is_new and (found := lookup.run(ref.id)):
            run = found
        elif ref.parent:
            parent = self._find_or_create(ref.parent).info
            with self._file_lock():
                run = self._create(ref, parent.experiment_id, {PARENT_TAG: parent.run_id})
        else:
            with self._file_lock():
                last = linked[-1] if linked else None
                run = self._create(ref, lookup.experiment_to_log_to(ref.experiment, last), {})
        self._run_ids[ref.id] = run.info.run_id
        return run

    def _claim(self, ref: RunRef, run_id: str) -> Run:
        """Take the run that `mlflow run` opened. If it is taken, create one in its experiment."""
        with self._file_lock():
            opened = self._client.get_run(run_id)
            if opened.data.tags.get(ID_TAG, ref.id) != ref.id:
                return self._create(ref, opened.info.experiment_id, {})
            self._client.log_batch(
                run_id, tags=[RunTag(*tag) for tag in _identifying_tags(ref).items()]
            )
        return self._client.get_run(run_id)

    def _create(self, ref: RunRef, experiment: str, tags: dict[str, str]) -> Run:
        if found := self._lookup.run(ref.id, experiment):  # another process made it
            return found
        tags |= _identifying_tags(ref) | {
            "mlflow.source.name": "driftlab",
            "mlflow.source.type": "LOCAL",
        }
        with suppress(OSError, KeyError):  # a container's user may have no name
            tags["mlflow.user"] = getpass.getuser()
        return self._client.create_run(experiment, ref.started_ms, tags)


def _identifying_tags(ref: RunRef) -> dict[str, str]:
    return dict(ref.tags) | {ID_TAG: ref.id, KIND_TAG: ref.kind, "mlflow.runName": ref.name}
