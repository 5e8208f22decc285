"""Puts bytes on the wire once: no retry, no redirect, no cookie, and TLS always verified."""

import ssl
import threading
import time
from collections.abc import Mapping
from typing import NamedTuple

import httpx2

from driftlab.core.credentials import redact_urls
from driftlab.core.errors import FatalProviderError, ProviderError, TransientError, UnreachableError
from driftlab.providers._deadline import BoundedTransport
from driftlab.providers._network import proxy_for, trusted_roots

MAX_RESPONSE_BYTES = 32 * 2**20
CONNECT_TIMEOUT_S = 4.0
_KEPT_OF_OVERSIZED = 4096
_UNSENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]  # lower-case names
    body: str


class Wire:
    """Connections to one origin, one for each thread.

    A shared pool searches all its connections under a lock for every request, which at a few
    hundred threads costs more than the request.
    """

    def __init__(self, origin: httpx2.URL, timeout_s: float, start_hint: str) -> None:
        self._origin = f"{origin.scheme}://{origin.netloc.decode()}"
        self._timeout_s = timeout_s
        self._start_hint = start_hint
        timeout = httpx2.Timeout(timeout_s, connect=min(timeout_s, CONNECT_TIMEOUT_S))
        self._extensions = {"timeout": timeout.as_dict()}
        self._proxy = proxy_for(origin)
        self._unsent: tuple[type[Exception], ...] = _UNSENT
        if self._proxy and self._proxy.url.scheme.startswith("socks"):
            from socksio import SOCKSError  # which httpx lets through

            self._unsent += (SOCKSError,)
        # Loading the trusted roots takes tens of milliseconds, which plain HTTP can skip.
        secure = origin.scheme == "https" or self._proxy
        self._tls = trusted_roots() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._local = threading.local()
        self._transports: list[BoundedTransport] = []

    def transport(self) -> BoundedTransport:
        transport: BoundedTransport | None = getattr(self._local, "transport", None)
        if transport is None:
            transport = BoundedTransport(self._tls, self._proxy)
            self._local.transport = transport
            self._transports.append(transport)
        return transport

    def exchange(
        self, method: str, url: httpx2.URL, headers: httpx2.Headers, body: bytes | None = None
    ) -> Response:
        request = httpx2.Request(
            method, url, headers=headers, content=body, extensions=self._extensions
        )
        transport = self.transport()
        transport.deadline = time.monotonic() + self._timeout_s
        faults: tuple[type[Exception], ...] = (httpx2.RequestError, OSError, *self._unsent)
        try:
            response = transport.handle_request(request)
            try:
                text = _read(response)
            finally:
                response.close()
        except faults as error:
            raise self.explain(error) from error
        return Response(response.status_code, dict(response.headers.items()), text)

    def explain(self, error: Exception) -> ProviderError:
        detail = redact_urls(str(error)) or type(error).__name__
        if _is_tls_refusal(error):
            return FatalProviderError(
                f"TLS to {self._origin} failed ({detail}). Check the URL's scheme and host; for "
                "a private certificate authority, name its PEM file in SSL_CERT_FILE."
            )
        if isinstance(error, self._unsent):
            via = " through the proxy in the environment" if self._proxy else ""
            return UnreachableError(
                f"Cannot connect to {self._origin}{via} ({detail}). {self._start_hint}"
            )
        if isinstance(error, httpx2.TimeoutException):
            return TransientError(
                f"{self._origin} timed out after {self._timeout_s:g} s. "
                "If it is only slow, raise provider.timeout_s."
            )
        return TransientError(f"The connection to {self._origin} dropped ({detail}).")

    def close(self) -> None:
        while self._transports:
            self._transports.pop().close()


def _read(response: httpx2.Response) -> str:
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > MAX_RESPONSE_BYTES:
            raise ProviderError(
                f"The response is over the limit of {MAX_RESPONSE_BYTES >> 20} MiB, so only its "
                "start is kept. Lower max_tokens or logprobs.",
                http_status=response.status_code,
                body=body[:_KEPT_OF_OVERSIZED].decode("utf-8", "surrogateescape"),
            )
    return body.decode("utf-8", "surrogateescape")


def _is_tls_refusal(error: BaseException | None) -> bool:
    """Whether TLS failed for a lasting reason, unlike a connection lost in the handshake."""
    if not isinstance(error, httpx2.ConnectError):
        return False
    while error is not None and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    return error is not None and not isinstance(error, ssl.SSLEOFError | ssl.SSLZeroReturnError)
