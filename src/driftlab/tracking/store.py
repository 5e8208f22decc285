"""The MLflow operations. Only the worker process imports this."""

import getpass
import pkgutil
import re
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
from mlflow.exceptions import MlflowException
from mlflow.store.db.db_types import DATABASE_ENGINES
from mlflow.utils.credentials import get_default_host_creds
from mlflow.utils.rest_utils import http_request
from mlflow.utils.uri import get_uri_scheme

from driftlab.tracking.contents import Contents
from driftlab.tracking.environment import local_store
from driftlab.tracking.lookup import Lookup
from driftlab.tracking.messages import Entry, LoggedRun, RunRef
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
        if (path := local_store(self._uri)) and path.exists():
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

    def open(self, ref: RunRef, bundle: str | None) -> LoggedRun:
        run = self._run(ref)
        tags = {WRITER_TAG: self._writer} | ({BUNDLE_TAG: bundle} if bundle else {})
        self._client.log_batch(run.info.run_id, tags=[RunTag(*tag) for tag in tags.items()])
        self._client.update_run(run.info.run_id, status="RUNNING")
        self._running.add(run.info.run_id)
        return LoggedRun(run.info.run_id, run.info.experiment_id)

    def log(self, ref: RunRef, entry: Entry) -> LoggedRun:
        client = self._client
        linked = [found for id_ in entry.links if (found := self._lookup.run(id_))]
        run = self._run(ref, linked if ref.kind in ("comparison", "history") else ())
        run_id, ended = run.info.run_id, entry.ended_ms
        contents = Contents(
            client, run, replace(entry, tags=dict(ref.tags) | entry.tags), self._progress
        )
        self._running.add(run_id)
        try:
            if entry.digest and entry.digest == run.data.tags.get(DIGEST_TAG):
                contents.log_missing()
            else:
                contents.log(linked)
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

    def log_if_unfinished(self, ref: RunRef, entry: Entry) -> None:
        run = self._run(ref)
        owner = run.data.tags.get(WRITER_TAG)  # the command that opened it may still be at work
        known, given = (int(tags.get(JOBS_SEALED_TAG, 0)) for tags in (run.data.tags, entry.tags))
        broke_off = run.info.status != "FINISHED" and given >= max(1, known)
        unfinished = "verdict" not in run.data.tags or broke_off
        if unfinished and not (owner and run.info.status == "RUNNING"):
            self.log(ref, entry)

    def page(self, name: str | None) -> str:
        """The UI's address for an experiment's table of runs."""
        # Its table of levels would add a tenth of a second to every run.
        from driftlab.tracking.view import VIEW_KEY, VIEW_TAG, view_state

        if not (experiment := self._lookup.experiment_to_show(name)):
            return "/"
        tab = "" if self._has_early_ui() else "/runs"
        address = f"/#/experiments/{experiment.experiment_id}{tab}?workflowType=machine_learning"
        try:
            if experiment.tags.get(VIEW_TAG) != view_state():
                self._client.set_experiment_tag(experiment.experiment_id, VIEW_TAG, view_state())
        except MlflowException:  # someone who may only read still gets the plain table
            return address
        return f"{address}&viewStateShareKey={VIEW_KEY}"

    def ask(self, function: str, *arguments: Any) -> Any:
        found = pkgutil.resolve_name(f"driftlab.tracking.{function}")
        return found(self._client, self._progress, *arguments)

    def abandon(self) -> None:
        """driftlab died: leave none of its runs running, unless a `resume` took one over."""
        for run_id in self._running:
            with suppress(Exception):
                if self._client.get_run(run_id).data.tags.get(WRITER_TAG) == self._writer:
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

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self._client, self._progress)

    def _has_early_ui(self) -> bool:
        """In early UIs the table of runs is the experiment's own page, and `/runs` shows models."""
        if not self._uri.startswith("http"):
            return False
        version = http_request(get_default_host_creds(self._uri), "/version", "GET").text
        return bool(re.match(r"2\.|3\.[0-3]\.", version))

    def _alone(self) -> AbstractContextManager[Any]:
        path = local_store(self._uri)
        return FileLock(f"{path}.lock") if path else nullcontext()

    def _run(self, ref: RunRef, beside: Sequence[Run] = ()) -> Run:
        """Find the run, or create it: by default, in the experiment of the last of `beside`."""
        client, lookup = self._client, self._lookup
        if run_id := self._known.get(ref.id):
            return client.get_run(run_id)
        if ref.mlflow_run_id:
            run = self._claim(ref, ref.mlflow_run_id)
        elif not ref.is_new and (found := lookup.run(ref.id)):
            run = found
        elif ref.parent:
            parent = self._run(ref.parent).info
            with self._alone():
                run = self._create(ref, parent.experiment_id, {PARENT_TAG: parent.run_id})
        else:
            with self._alone():
                last = beside[-1] if beside else None
                run = self._create(ref, lookup.experiment_to_log_to(ref.experiment, last), {})
        self._known[ref.id] = run.info.run_id
        return run

    def _claim(self, ref: RunRef, run_id: str) -> Run:
        """The run that `mlflow run` opened goes to the first to ask. Others go beside it."""
        with self._alone():
            opened = self._client.get_run(run_id)
            if opened.data.tags.get(ID_TAG, ref.id) != ref.id:
                return self._create(ref, opened.info.experiment_id, {})
            self._client.log_batch(run_id, tags=[RunTag(*tag) for tag in _identity(ref).items()])
        return self._client.get_run(run_id)

    def _create(self, ref: RunRef, experiment: str, tags: dict[str, str]) -> Run:
        if found := self._lookup.run(ref.id, experiment):  # another process made it
            return found
        tags |= _identity(ref) | {"mlflow.source.name": "driftlab", "mlflow.source.type": "LOCAL"}
        with suppress(OSError, KeyError):  # a container's user may have no name
            tags["mlflow.user"] = getpass.getuser()
        return self._client.create_run(experiment, ref.started_ms, tags)


def _identity(ref: RunRef) -> dict[str, str]:
    return dict(ref.tags) | {ID_TAG: ref.id, KIND_TAG: ref.kind, "mlflow.runName": ref.name}
