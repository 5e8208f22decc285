"""Serves the MLflow UI on loopback."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from driftlab.core.credentials import REDACTED, redact_urls
from driftlab.core.serving import serving
from driftlab.tracking.client import Tracker
from driftlab.tracking.environment import mlflow_environment


@contextmanager
def mlflow_ui(
    experiment: str | None, port: int
) -> Iterator[tuple[str, subprocess.Popen[bytes] | None]]:
    """The address of the experiment's runs, and the server's process if one was needed."""
    with Tracker() as tracker:
        uri, page = tracker.uri, tracker.page(experiment)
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
    options = ["--workers", "1", "--uvicorn-opts", "--log-level warning"]
    with _app_on_path(environment) as name:
        command += [*options, "--app-name", name]
        with serving(command, environment, port) as server:
            yield f"http://127.0.0.1:{port}{page}", server


@contextmanager
def _app_on_path(environment: dict[str, str]) -> Iterator[str]:
    """`mlflow server` takes an app only as an entry point. This one lasts as long as the server."""
    with tempfile.TemporaryDirectory(prefix="driftlab-") as folder:
        (listing := Path(folder, "driftlab_ui-0.dist-info")).mkdir()
        (listing / "METADATA").write_text("Name: driftlab-ui\nVersion: 0\n")
        (listing / "entry_points.txt").write_text(
            "[mlflow.app]\ndriftlab = driftlab.tracking.ui_app:app\n"
        )
        paths = environment.get("PYTHONPATH"), folder
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        yield "driftlab"
