"""One command's link to MLflow. A tracking error is reported, and never loses a trial."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from driftlab.core import credentials
from driftlab.core.errors import DriftlabError, TrackingError
from driftlab.core.phrases import shell_path
from driftlab.core.settings import TrackingSettings
from driftlab.reports.wording.run_names import run_name
from driftlab.tracking.client import Tracker
from driftlab.tracking.messages import Entry, LoggedRun, RunRef
from driftlab.tracking.tags import FOLDER_TAG
from driftlab.tracking.values import param_value, storable
from driftlab.workflows.run.outcome import Observer, Outcome, reporting_view_errors

if TYPE_CHECKING:
    from driftlab.core.records import RunInfo


class Session:
    def __init__(self, observer: Observer | None, tracking_uri: str | None = None) -> None:
        credentials.load_environment()
        self.observer = observer or Observer()
        self.tracker = Tracker(tracking_uri)
        self.logged: dict[str, LoggedRun] = {}  # by driftlab id
        self.failure: TrackingError | None = None
        self._pending: list[tuple[RunRef, Entry, Future[LoggedRun]]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self.tracker:
            self.settle()
        if isinstance(error, SystemExit):
            raise DriftlabError(describe_exit(error)) from error

    def stop_worker(self) -> None:
        """End MLflow's process, to free its memory. The next command starts it again."""
        self.settle()
        self.tracker.stop_worker()

    def open(self, ref: RunRef | None, bundle: Path | None = None) -> None:
        if ref:
            self.tracker.open(ref, bundle)  # if this fails, so will `log`, which is reported

    @contextmanager
    def parent(
        self,
        tracking: TrackingSettings,
        id_: str,
        name: str,
        kind: str,
        *,
        is_new: bool = True,
        folder: Path | None = None,
    ) -> Iterator[tuple[RunRef, RunRef | None]]:
        """Open a parent run, and mark it if the block breaks off.

        Yields it as its children record it, and as `log` takes it: None with tracking off.
        """
        from driftlab.tracking.entries import halted_entry  # too slow for a mistyped setting

        ref = top_level_ref(tracking, id_, name, kind)
        if ref and not is_new:
            ref = replace(ref, is_new=False, mlflow_run_id=None)
        if ref and folder:
            ref = replace(ref, tags=(*ref.tags, (FOLDER_TAG, str(folder))))
        self.open(ref)
        try:
            yield ref or RunRef(id_, name, kind, tracking.experiment), ref
        except BaseException as error:
            verdict = "interrupted" if isinstance(error, KeyboardInterrupt) else "error"
            self.log(ref, lambda: halted_entry(verdict))
            raise

    def log(self, ref: RunRef | None, entry: Callable[[], Entry]) -> None:
        if ref:
            with reporting_view_errors("the MLflow run", self.observer):
                built = entry()
                self._pending.append((ref, built, self.tracker.log(ref, built)))

    def settle(self) -> None:
        """Wait for what is being logged."""
        unlogged, failure = [], None
        while self._pending:
            ref, entry, future = self._pending[0]
            try:
                self.logged[ref.id] = self.tracker.result(future)
            except TrackingError as error:
                failure = failure or error
                unlogged += [shell_path(entry.bundle)] if entry.bundle and entry.digest else []
            del self._pending[0]  # only now, so that one Ctrl-C leaves no run half logged
        if failure:
            self.failure = failure
            later = f" The trials are kept. To log them later: driftlab sync {' '.join(unlogged)}"
            self.observer.note(
                f"Not logged. {str(failure).rstrip('.')}.{later if unlogged else ''}"
            )

    def with_mlflow_ids(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        self.settle()
        return [
            replace(o, mlflow_run_id=self.logged[o.run_id].run_id) if o.run_id in self.logged else o
            for o in outcomes
        ]


def describe_exit(error: SystemExit) -> str:
    """Describe a plug-in's `sys.exit`, whose code must not pass for the result of a gate."""
    return f"A plug-in called sys.exit({error.code!r}). Have it raise an error instead."


def top_level_ref(tracking: TrackingSettings, id_: str, name: str, kind: str) -> RunRef | None:
    """Refer to a command's outermost MLflow run. If `mlflow run` opened one, it is that one."""
    opened = os.environ.get("MLFLOW_RUN_ID") or None
    name, tags = storable(tracking.run_name or name), _tags(tracking.tags)
    ref = RunRef(id_, name, kind, tracking.experiment, mlflow_run_id=opened, tags=tags)
    return ref if tracking.enabled else None


def stored_ref(info: "RunInfo", experiment: str | None) -> RunRef:
    """Refer to the MLflow run of an existing bundle, under its sweep if it had one."""
    tracking = info.config.get("tracking", {})
    stored = partial(
        RunRef, experiment=experiment, is_new=False, tags=_tags(tracking.get("tags", {}))
    )
    parent = info.parent and stored(info.parent.id, info.parent.name, info.parent.kind)
    name = (not parent and tracking.get("run_name")) or run_name(info.labels)
    return stored(info.id, storable(name), "run", parent=parent or None)


def _tags(tags: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple((name, param_value(value)) for name, value in tags.items())
