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
                if server.poll() is not None or time.monotonic() > deadline:
                    raise DriftlabError("The server did not start. Its own messages are above.")
                time.sleep(0.2)
            yield server
        finally:
            server.terminate()


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
