"""Runs a local web server as a child process."""

import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from driftlab.core.errors import DriftlabError

_START_TIMEOUT_S = 180


@contextmanager
def serving(
    command: Sequence[str], environment: Mapping[str, str], port: int
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a server, yield once it accepts connections on `port`, and stop it on exit."""
    if _is_listening(port):
        raise DriftlabError(f"Port {port} is in use. Choose another with --port.")
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as server:
        try:
            deadline = time.monotonic() + _START_TIMEOUT_S
            while not _is_listening(port):
                if (code := server.poll()) is not None:
                    raise DriftlabError(
                        f"The server ended with exit code {code} before it took port {port}. Any "
                        "message of its own is above."
                    )
                if time.monotonic() > deadline:
                    raise DriftlabError(
                        f"The server was still starting after {_START_TIMEOUT_S} s, so it was "
                        "stopped. The machine may be busy: try again when it is not."
                    )
                time.sleep(0.2)
            yield server
        finally:
            server.terminate()


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
