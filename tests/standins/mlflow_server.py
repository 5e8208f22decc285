"""A real `mlflow server` on loopback, with proxied artifacts."""

import os
import sys
import urllib.request
from contextlib import contextmanager, suppress

from driftlab.serving import serving
from tests.support import free_port, wait_until


@contextmanager
def real_mlflow(folder, database=None):
    """Yields its address and its process."""
    port = free_port()
    command = [
        *(sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port)),
        *("--backend-store-uri", database or f"sqlite:///{folder}/server.db", "--workers", "1"),
        *("--artifacts-destination", f"{folder}/artifacts", "--uvicorn-opts", "--log-level error"),
    ]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    url = f"http://127.0.0.1:{port}"

    def healthy():
        with suppress(OSError), urllib.request.urlopen(f"{url}/health", timeout=5):
            return True
        return False

    with serving(command, environment, port) as process:
        wait_until(healthy, "the MLflow server")
        yield url, process
