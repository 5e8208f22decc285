"""Sends each request exactly once: no retry, no redirect, no cookie, and TLS always verified."""

import ssl
import threading
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import httpcore2
import httpx2

from driftlab.core.credentials import redact_urls
from driftlab.core.errors import FatalProviderError, ProviderError, TransientError, UnreachableError
from driftlab.providers._deadline import DeadlineBackend
from driftlab.providers._network import proxy_for, trusted_roots

MAX_RESPONSE_BYTES = 32 * 2**20
CONNECT_TIMEOUT_S = 4.0
_BYTES_KEPT_IF_TOO_LARGE = 4096
_KEEP_ALIVE_S = 5.0
_CONNECT_ERRORS = (httpcore2.ConnectError, httpcore2.ConnectTimeout, httpcore2.ProxyError)
_TRANSFER_ERRORS = (
    httpcore2.TimeoutException,
    httpcore2.NetworkError,
    httpcore2.ProtocolError,
    httpcore2.UnsupportedProtocol,
    httpx2.DecodingError,
    OSError,
)


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]  # lower-case names
    body: str
    # For each chunk of the body: its size so far, and the ms since the request was sent.
    arrivals: Sequence[tuple[int, float]] = ()


class Connections:
    """Keeps a separate connection to one server for each thread.

    A shared pool searches all its connections under a lock for every request, which at a few
    hundred threads costs more than the request.
    """

    def __init__(self, origin: httpx2.URL, timeout_s: float, connect_hint: str) -> None:
        self._origin = f"{origin.scheme}://{origin.netloc.decode()}"
        self._timeout_s = timeout_s
        self._connect_hint = connect_hint
        timeout = httpx2.Timeout(timeout_s, connect=min(timeout_s, CONNECT_TIMEOUT_S))
        self._extensions = {"timeout": timeout.as_dict()}
        self._proxy = proxy_for(origin)
        self._connect_errors: tuple[type[Exception], ...] = _CONNECT_ERRORS
        if self._proxy and self._proxy.url.scheme.startswith("socks"):
            from socksio import SOCKSError  # which httpcore does not wrap

            self._connect_errors += (SOCKSError,)
        # Loading the trusted roots takes tens of milliseconds, which plain HTTP can skip.
        secure = origin.scheme == "https" or self._proxy
        self._tls = trusted_roots() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._local = threading.local()
        self._pools: list[httpcore2.ConnectionPool] = []

    def prepare_thread(self) -> None:
        """Give the calling thread its pool, unless it has one."""
        if hasattr(self._local, "pool"):
            return
        proxy = self._proxy
        # httpx's transports take no network backend, so this uses httpcore directly.
        self._local.backend = DeadlineBackend()
        self._local.pool = httpcore2.ConnectionPool(
            ssl_context=self._tls,
            proxy=httpcore2.Proxy(_core_url(proxy.url), proxy.raw_auth) if proxy else None,
            keepalive_expiry=_KEEP_ALIVE_S,
            network_backend=self._local.backend,
        )
        self._pools.append(self._local.pool)

    def exchange(
        self, method: str, url: httpx2.URL, headers: httpx2.Headers, body: bytes | None = None
    ) -> Response:
        """Send one request and read its whole response, or raise `ProviderError`."""
        # This adds Host and Content-Length.
        headers = httpx2.Request(method, url, headers=headers, content=body).headers
        self.prepare_thread()
        self._local.backend.deadline = (started := time.monotonic()) + self._timeout_s
        failures: tuple[type[Exception], ...] = (*_TRANSFER_ERRORS, *self._connect_errors)
        try:
            with self._local.pool.stream(
                method,
                _core_url(url),
                headers=headers.raw,
                content=body,
                extensions=self._extensions,
            ) as response:
                text, arrivals = _read(response, started)
        except failures as error:
            raise self._explain(error) from error
        return Response(
            response.status, dict(httpx2.Headers(response.headers).items()), text, arrivals
        )

    def _explain(self, error: Exception) -> ProviderError:
        detail = redact_urls(str(error)) or type(error).__name__
        if _is_permanent_tls_failure(error):
            return FatalProviderError(
                f"TLS to {self._origin} failed ({detail}). Check the URL's scheme and host; for "
                "a private certificate authority, name its PEM file in SSL_CERT_FILE."
            )
        if isinstance(error, self._connect_errors):
            via = " through the proxy in the environment" if self._proxy else ""
            return UnreachableError(
                f"Cannot connect to {self._origin}{via} ({detail}). {self._connect_hint}"
            )
        if isinstance(error, httpcore2.TimeoutException):
            return TransientError(
                f"{self._origin} timed out after {self._timeout_s:g} s. "
                "If it is only slow, raise provider.timeout_s."
            )
        return TransientError(f"The connection to {self._origin} dropped ({detail}).")

    def close(self) -> None:
        while self._pools:
            self._pools.pop().close()


def _core_url(url: httpx2.URL) -> httpcore2.URL:
    return httpcore2.URL(scheme=url.scheme, host=url.raw_host, port=url.port, target=url.raw_path)


def _read(response: httpcore2.Response, started: float) -> tuple[str, list[tuple[int, float]]]:
    # httpx undoes any Content-Encoding.
    decoded = httpx2.Response(
        response.status, headers=response.headers, content=response.iter_stream()
    )
    body, arrivals = bytearray(), []
    for chunk in decoded.iter_bytes():
        body += chunk
        arrivals.append((len(body), round(1000 * (time.monotonic() - started), 3)))
        if len(body) > MAX_RESPONSE_BYTES:
            raise ProviderError(
                f"The response is over the limit of {MAX_RESPONSE_BYTES >> 20} MiB, so only its "
                "start is kept. Lower max_tokens or logprobs.",
                http_status=response.status,
                body=body[:_BYTES_KEPT_IF_TOO_LARGE].decode("utf-8", "surrogateescape"),
            )
    return body.decode("utf-8", "surrogateescape"), arrivals


def _is_permanent_tls_failure(error: BaseException | None) -> bool:
    """Tell a rejected certificate or protocol from a connection lost in the handshake."""
    if not isinstance(error, httpcore2.ConnectError):
        return False
    while error is not None and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    return error is not None and not isinstance(error, ssl.SSLEOFError | ssl.SSLZeroReturnError)
