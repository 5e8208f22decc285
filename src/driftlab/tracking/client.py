"""Logs to MLflow through a separate worker process.

MLflow takes seconds of CPU to import. In its own process, that import does not delay the model
calls or distort their timing. It also lets driftlab give up on a tracking server that hangs, and
lets the worker mark a run as killed if driftlab dies.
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

_SILENCE_TIMEOUT_S = 90
_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "PGCONNECT_TIMEOUT": "10",
}


class Tracker:
    """Sends commands to the worker, which runs them in order. `result` waits for one to finish."""

    def __init__(self, uri: str | None = None) -> None:
        self.uri = uri or tracking_uri()
        self._process: subprocess.Popen[bytes] | None = None
        self._queue = ThreadPoolExecutor(1, "tracker")
        self._last_reply_at = 0.0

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
            start_new_session=True,  # Ctrl-C must not stop the worker, which has to record it
        )

    def stop_worker(self) -> None:
        """Stop the worker after its queued commands, without changing the status of any run."""
        self.result(self._queue.submit(lambda: None))
        if process := self._process:
            process.kill()
            with suppress(OSError):
                process.communicate()
            self._process = None

    def open(self, ref: RunRef, bundle: Path | None = None) -> Future[LoggedRun]:
        """Mark the run as running, and record where its bundle is being written."""
        return self._submit("open", ref, bundle and str(bundle))

    def log(self, ref: RunRef, entry: Entry) -> Future[LoggedRun]:
        return self._submit("log", ref, entry)

    def log_traces(self, ref: RunRef, entry: Entry) -> Future[None]:
        """Log a new run's traces ahead of its entry. If that fails, `log` tries them again."""
        return self._submit("log_traces", ref, entry)

    def log_if_unfinished(self, ref: RunRef, entry: Entry) -> Future[None]:
        """Log a parent that was rebuilt from some of its children, unless a finished one exists."""
        return self._submit("log_if_unfinished", ref, entry)

    def fetch(self, run_id: str, into: Path, *, in_place: bool = False) -> list[Path]:
        """Download a run's bundle, or its children's. `in_place` prefers the original folder."""
        self.require_store(f"there is no run {run_id}")
        folders: list[Path] = self.ask("bundles:fetch", run_id, into, in_place)
        return folders

    def runs_page(self, experiment: str | None) -> str:
        """Return the URL path of the experiment's table of runs in MLflow's UI."""
        self.require_store("there is nothing to show")
        return str(self.result(self._submit("runs_page", experiment)))

    def ask(self, function: str, *arguments: Any) -> Any:
        """Call a function of this package in the worker, and return its result.

        `function` is `module:name`. It receives the `MlflowClient`, a progress callback, and then
        `arguments`. For example: `tracker.ask("bundles:mlflow_id", driftlab_id)`.
        """
        return self.result(self._submit("ask", function, *arguments))

    def result(self, future: Future[Any]) -> Any:
        """Wait for a command's result, and kill the worker if it stays silent for too long."""
        self._last_reply_at = time.monotonic()
        while not wait_for([future], timeout=1).done:
            if self._process and time.monotonic() - self._last_reply_at > _SILENCE_TIMEOUT_S:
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
                self._last_reply_at = time.monotonic()
                if kind == "done":
                    return value
                if kind == "error":
                    break
        except (OSError, EOFError, pickle.UnpicklingError):
            value = "it stopped answering"
        raise TrackingError(redact_urls(f"MLflow at {self.uri}: {value}"))
