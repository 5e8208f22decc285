"""Real MLflows, ours or an older one, and a real PostgreSQL, on loopback."""

import os
import shutil
import signal
import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress

import pytest

from tests.support import ROOT, free_port, wait_until


def older_python(version):
    """The interpreter of an environment that has this older MLflow."""
    python = ROOT / f".tools/mlflow-{version}/bin/python"
    if not python.exists():
        pytest.skip(f"MLflow {version} is not in .tools/, where .ci/run installs it")
    return python


@contextmanager
def real_postgres(folder):
    """Yields the address of an empty database."""
    if not shutil.which("initdb"):
        pytest.skip("PostgreSQL is not on PATH")
    # It refuses to run as root.
    user = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
    if subprocess.run([*user, "true"], capture_output=True).returncode:
        pytest.skip("this machine does not allow user namespaces")
    port, control = free_port(), [*user, "pg_ctl", "-D", folder, "-w"]
    options = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off"
    subprocess.run([*user, "initdb", folder, "-U", "mlflow", "-E", "UTF8", "--no-sync"], check=True)
    subprocess.run([*control, "start", "-l", f"{folder}/log", "-o", options], check=True)
    try:
        yield f"postgresql+psycopg2://mlflow:hunter2@127.0.0.1:{port}/postgres"
    finally:
        subprocess.run([*control, "stop", "-m", "immediate"], check=True)


@contextmanager
def real_mlflow(folder, database=None, python=sys.executable):
    """A server with proxied artifacts. Yields its address and its process."""
    port = free_port()
    command = [
        *(python, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port)),
        *("--backend-store-uri", database or f"sqlite:///{folder}/server.db"),
        *("--artifacts-destination", f"{folder}/artifacts"),
    ]
    with served(command, port) as process:
        yield f"http://127.0.0.1:{port}", process


@contextmanager
def served(command, port):
    """Runs an `mlflow server` command, and enters once it answers."""
    environment = os.environ | {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_WORKERS": "1",
    }

    def healthy():
        assert process.poll() is None, "The server did not start"
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health", None, 5):
            return True
        return False

    with subprocess.Popen(command, env=environment, start_new_session=True) as process:
        try:
            wait_until(healthy, "the MLflow server", 180)
            yield process
        finally:
            with suppress(ProcessLookupError):  # an older server would leave its workers behind
                os.killpg(process.pid, signal.SIGKILL)
