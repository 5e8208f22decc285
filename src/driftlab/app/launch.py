"""Serves the page on loopback, with Streamlit's usage statistics off."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import Popen

from driftlab.core.errors import needs_extra
from driftlab.core.serving import serving

_OPTIONS = {
    "server.address": "127.0.0.1",
    "server.headless": "true",
    "server.fileWatcherType": "none",
    "runner.magicEnabled": "false",
    # A full collection after each look at the progress would stall the run, and count as latency.
    "runner.postScriptGC": "false",
    "browser.gatherUsageStats": "false",
    "client.toolbarMode": "minimal",
    "client.showErrorDetails": "none",
    "theme.base": "light",
    "theme.primaryColor": "#14508c",
    "logger.level": "error",
}


@contextmanager
def prompt_page(port: int) -> Iterator[tuple[str, Popen[bytes] | None]]:
    with needs_extra("app", "`driftlab app`"):
        import streamlit  # noqa: F401
    command = [sys.executable, "-m", "streamlit", "run", str(Path(__file__).with_name("page.py"))]
    options = [f"--{name}={value}" for name, value in {**_OPTIONS, "server.port": port}.items()]
    with serving([*command, *options], os.environ, port) as server:
        try:
            yield f"http://127.0.0.1:{port}", server
        finally:
            # During an orderly shutdown, a run would go on calling. Its bundle can be resumed.
            server.kill()
