"""A transport whose time-out bounds a whole call.

A socket's own time-out starts again with every byte, so it never ends a call to a server that
drips its headers or its body, or sends "102 Processing" for ever.
"""

import ssl
import time
from typing import Any

import httpcore2
import httpx2

_WRITE_BYTES = 2**16


class BoundedTransport(httpx2.HTTPTransport):
    """For one thread. Every wait on its sockets ends by `deadline`, a `time.monotonic`."""

    def __init__(self, tls: ssl.SSLContext, proxy: httpx2.Proxy | None) -> None:
        super().__init__(verify=tls, proxy=proxy)
        self.deadline = 0.0
        # httpcore takes a network backend, but httpx has no argument that hands one on.
        self._pool._network_backend = _Backend(self)

    def time_left(self, timeout: float | None, over: type[Exception]) -> float:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise over("timed out")
        return min(left, timeout or left)


class _Backend(httpcore2.SyncBackend):
    def __init__(self, transport: BoundedTransport) -> None:
        self._transport = transport

    def connect_tcp(self, *args: Any, **options: Any) -> httpcore2.NetworkStream:
        return _Stream(super().connect_tcp(*args, **options), self._transport)


class _Stream(httpcore2.NetworkStream):
    def __init__(self, stream: httpcore2.NetworkStream, transport: BoundedTransport) -> None:
        self._stream = stream
        self._transport = transport

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return self._stream.read(
            max_bytes, self._transport.time_left(timeout, httpcore2.ReadTimeout)
        )

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        for start in range(0, len(buffer), _WRITE_BYTES):
            left = self._transport.time_left(timeout, httpcore2.WriteTimeout)
            self._stream.write(buffer[start : start + _WRITE_BYTES], left)

    def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> httpcore2.NetworkStream:
        left = self._transport.time_left(timeout, httpcore2.ConnectTimeout)
        return _Stream(self._stream.start_tls(ssl_context, server_hostname, left), self._transport)

    def close(self) -> None:
        self._stream.close()

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)
