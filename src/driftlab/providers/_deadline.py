"""Sockets that enforce one deadline for a whole HTTP call.

A socket's own time-out starts again with every byte, so it never ends a call to a server that
sends its headers or its body very slowly, or sends "102 Processing" for ever.
"""

import ssl
import time
from typing import Any

import httpcore2

_WRITE_BYTES = 2**16


class DeadlineBackend(httpcore2.SyncBackend):
    """Opens one thread's sockets, on which every read and write ends by `deadline`."""

    deadline = 0.0  # a value of `time.monotonic`

    def connect_tcp(self, *args: Any, **options: Any) -> httpcore2.NetworkStream:
        return _Stream(super().connect_tcp(*args, **options), self)

    def time_left(self, timeout: float | None, timeout_error: type[Exception]) -> float:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise timeout_error("timed out")
        return min(left, timeout or left)


class _Stream(httpcore2.NetworkStream):
    def __init__(self, stream: httpcore2.NetworkStream, backend: DeadlineBackend) -> None:
        self._stream = stream
        self._backend = backend

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return self._stream.read(max_bytes, self._backend.time_left(timeout, httpcore2.ReadTimeout))

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        for start in range(0, len(buffer), _WRITE_BYTES):
            left = self._backend.time_left(timeout, httpcore2.WriteTimeout)
            self._stream.write(buffer[start : start + _WRITE_BYTES], left)

    def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> httpcore2.NetworkStream:
        left = self._backend.time_left(timeout, httpcore2.ConnectTimeout)
        return _Stream(self._stream.start_tls(ssl_context, server_hostname, left), self._backend)

    def close(self) -> None:
        self._stream.close()

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)
