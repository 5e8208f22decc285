"""Every test runs offline, with telemetry off, no keys, and a folder of its own."""

import gc
import ipaddress
import os
import socket
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from driftlab.core import credentials
from tests.browser import browser as browser
from tests.browser import page as page

os.environ.update(
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
    HF_HUB_DISABLE_TELEMETRY="1",
    RAY_USAGE_STATS_ENABLED="0",
    STREAMLIT_BROWSER_GATHER_USAGE_STATS="false",
    OLLAMA_NO_CLOUD="1",
    DO_NOT_TRACK="1",
    LANGSMITH_TRACING="false",
    OPENAI_AGENTS_DISABLE_TRACING="true",
    OMP_NUM_THREADS="1",  # the other core runs tests too, and waiting threads spin
)
gc.set_threshold(200_000, 20, 100)  # as the command does: each full pass walks torch and MLflow
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

_PROVIDER_PREFIXES = ("OPENAI_", "AZURE_OPENAI_", "ANTHROPIC_", "GEMINI_", "WATSONX_")
_AMBIENT = (
    *("GOOGLE_API_KEY", "OLLAMA_BASE_URL", "OLLAMA_HOST", "OLLAMA_API_KEY", "MLFLOW_TRACKING_URI"),
    *("USER_ACCESS_TOKEN", "RUNTIME_ENV_", "WX_CLIENT_"),  # IBM's SDK reads these
)


def pytest_collection_modifyitems(items):
    """Files with slow tests go first, so that no worker is left running one alone at the end."""
    marks = ("model", "server", "browser")
    slow = {item.path for item in items if any(map(item.get_closest_marker, marks))}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(scope="session", autouse=True)
def _clean_environment(tmp_path_factory):
    for name in list(os.environ):
        if name.startswith((*_PROVIDER_PREFIXES, "MLFLOW_RUN_", "MLFLOW_EXPERIMENT_", *_AMBIENT)):
            del os.environ[name]
    os.environ["DRIFTLAB_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _isolated(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(credentials, "_spellings", ())
    if not request.node.get_closest_marker("model"):  # those may download from the model hub
        monkeypatch.setattr(socket, "getaddrinfo", _loopback_lookup(socket.getaddrinfo))
        monkeypatch.setattr(socket.socket, "connect", _loopback_connect(socket.socket.connect))
    yield
    # Loading a user's function puts its folder here, where it would shadow a later test's module.
    sys.path[:] = [entry for entry in sys.path if not entry.startswith(str(tmp_path))]


def _require_loopback(host):
    host = host.decode() if isinstance(host, bytes) else host
    try:
        allowed = host in (None, "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        allowed = False
    if not allowed:
        pytest.fail(f"A test tried to reach {host}; tests talk only to loopback.")


def _loopback_lookup(lookup):
    def guarded(host, *args, **kwargs):
        _require_loopback(host)
        return lookup(host, *args, **kwargs)

    return guarded


def _loopback_connect(connect):
    def guarded(sock, address):
        if sock.family in (socket.AF_INET, socket.AF_INET6):
            _require_loopback(address[0])
        return connect(sock, address)

    return guarded


@pytest.fixture(scope="session")
def reference_data():
    """Real filings, replies and test vectors, which are not part of the project."""
    folder = os.environ.get("DRIFTLAB_REFERENCE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("DRIFTLAB_REFERENCE_DATA does not name the reference data folder")
    return Path(folder)
