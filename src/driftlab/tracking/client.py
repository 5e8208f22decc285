"""Logs to MLflow through a process of its own.

MLflow takes seconds of CPU to import. Apart, that overlaps the calls without touching their
timing, a hung tracking server can be given up on, and a run whose process dies is still marked
as killed.
"""

import pickle
import subprocess
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from concurrent.futures import wait as wait_for
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from driftlab.core.credentials import redact_urls
from driftlab.core.errors import TrackingError
from driftlab.tracking.environment import local_store, mlflow_environment, tracking_uri
from driftlab.tracking.messages import Entry, LoggedRun, RunRef

_LONGEST_SILENCE_S = 90
_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "PGCONNECT_TIMEOUT": "10",
}


class Tracker:
    """Commands run in order, in the background. `result` waits for one."""

    def __init__(self, uri: str | None = None) -> None:
        self.uri = uri or tracking_uri()
        self._process: subprocess.Popen[bytes] | None = None
        self._queue = ThreadPoolExecutor(1, "tracker")
        self._heard = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            self._process.kill()
        self._queue.shutdown(cancel_futures=True)
        if self._process:
            with suppress(OSError):
                self._process.communicate()

    def start(self) -> None:
        """Begin importing MLflow, so that it is ready by the first command."""
        self._process = self._process or subprocess.Popen(
            [sys.executable, "-P", "-m", "driftlab.tracking.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=mlflow_environment(**_DEFAULTS) | {"MLFLOW_TRACKING_URI": self.uri},
            start_new_session=True,  # out of reach of Ctrl-C, so that it can record one
        )

    def rest(self) -> None:
        """End the process once it has done all that it was given. Its runs stay as they are."""
        self.result(self._queue.submit(lambda: None))
        if process := self._process:
            process.kill()
            with suppress(OSError):
                process.communicate()
            self._process = None

    def open(self, ref: RunRef, bundle: Path | None = None) -> Future[LoggedRun]:
        """Show the run as running, and say where its bundle is being written."""
        return self._submit("open", ref, bundle and str(bundle))

    def log(self, ref: RunRef, entry: Entry) -> Future[LoggedRun]:
        return self._submit("log", ref, entry)

    def log_if_unfinished(self, ref: RunRef, entry: Entry) -> Future[None]:
        """For a parent rebuilt from some of its children, which must not replace the real one."""
        return self._submit("log_if_unfinished", ref, entry)

    def fetch(self, run_id: str, into: Path, *, in_place: bool = False) -> list[Path]:
        """Download a run's bundle, or its children's. `in_place` prefers the original folder."""
        self.require_store(f"there is no run {run_id}")
        folders: list[Path] = self.ask("catalogue:fetch", run_id, into, in_place)
        return folders

    def page(self, experiment: str | None) -> str:
        """The path, in MLflow's UI, of the table of driftlab's runs."""
        self.require_store("there is nothing to show")
        return str(self.result(self._submit("page", experiment)))

    def ask(self, function: str, *arguments: Any) -> Any:
        """What `module:name`, of this package, returns for (client, progress, *arguments)."""
        return self.result(self._submit("ask", function, *arguments))

    def result(self, future: Future[Any]) -> Any:
        self._heard = time.monotonic()
        while not wait_for([future], timeout=1).done:
            if self._process and time.monotonic() - self._heard > _LONGEST_SILENCE_S:
                self._process.kill()
        return future.result()

    @property
    def has_store(self) -> bool:
        return not (path := local_store(self.uri)) or path.exists()

    def require_store(self, consequence: str) -> None:
        if not self.has_store:
            raise TrackingError(
                f"There is no MLflow store at {local_store(self.uri)}, so {consequence}. "
                "Run this from the launch folder, or set MLFLOW_TRACKING_URI."
            )

    def _submit(self, *command: Any) -> Future[Any]:
        self.start()
        return self._queue.submit(self._exchange, command)

    def _exchange(self, command: tuple[Any, ...]) -> Any:
        assert self._process and self._process.stdin and self._process.stdout
        try:
            pickle.dump(command, self._process.stdin)
            self._process.stdin.flush()
            while True:
                kind, value = pickle.load(self._process.stdout)
                self._heard = time.monotonic()
                if kind == "done":
                    return value
                if kind == "error":
                    break
        except (OSError, EOFError, pickle.UnpicklingError):
            value = "it stopped answering"
        raise TrackingError(redact_urls(f"MLflow at {self.uri}: {value}"))
