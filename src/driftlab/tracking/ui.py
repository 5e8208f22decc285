"""Starts `mlflow server` on the loopback address, for `driftlab ui`."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from driftlab.core.credentials import REDACTED, redact_urls
from driftlab.core.serving import serving
from driftlab.tracking.client import Tracker
from driftlab.tracking.environment import mlflow_environment


@contextmanager
def mlflow_ui(
    experiment: str | None, port: int
) -> Iterator[tuple[str, subprocess.Popen[bytes] | None]]:
    """Yield the URL of the experiment's runs, and the server's process if one was started."""
    with Tracker() as tracker:
        uri, page = tracker.uri, tracker.runs_page(experiment)
    if uri.startswith("http"):
        yield redact_urls(uri).replace(f"{REDACTED}@", "").rstrip("/") + page, None
        return
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port)]
    environment = mlflow_environment(
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
        MLFLOW_LOGGING_LEVEL="WARNING",
        PYTHONWARNINGS="ignore",
    )
    environment["MLFLOW_BACKEND_STORE_URI"] = uri  # a command line would show its password
    # The server would open, and so migrate, any other store that the environment names.
    environment["MLFLOW_REGISTRY_STORE_URI"] = uri
    for name in ("MLFLOW_WORKSPACE_STORE_URI", "MLFLOW_READ_REPLICA_BACKEND_STORE_URI"):
        environment.pop(name, None)
    command += ["--workers", "1", "--uvicorn-opts", "--log-level warning"]
    with serving(command, environment, port) as server:
        yield f"http://127.0.0.1:{port}{page}", server
