"""Puts bytes on the wire once: no retry, no redirect, no cookie, and TLS always verified."""

import ipaddress
import ssl
import threading
import time
import urllib.request
from collections.abc import Mapping
from typing import NamedTuple

import httpx2

from driftlab.credentials import redact_urls, register_url
from driftlab.errors import FatalProviderError, ProviderError, TransientError, UnreachableError

MAX_RESPONSE_BYTES = 32 * 2**20
CONNECT_TIMEOUT_S = 4.0
_KEPT_OF_OVERSIZED = 4096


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
        self._proxy = _proxy_for(origin)
        # Loading the trusted roots takes tens of milliseconds, which plain HTTP can skip.
        secure = origin.scheme == "https" or self._proxy
        self._tls = trusted_roots() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._local = threading.local()
        self._transports: list[httpx2.HTTPTransport] = []

    def transport(self) -> httpx2.HTTPTransport:
        transport: httpx2.HTTPTransport | None = getattr(self._local, "transport", None)
        if transport is None:
            transport = httpx2.HTTPTransport(verify=self._tls, proxy=self._proxy)
            self._local.transport = transport
            self._transports.append(transport)
        return transport

    def exchange(
        self, method: str, url: httpx2.URL, headers: httpx2.Headers, body: bytes | None = None
    ) -> Response:
        request = httpx2.Request(
            method, url, headers=headers, content=body, extensions=self._extensions
        )
        deadline = time.monotonic() + self._timeout_s
        try:
            response = self.transport().handle_request(request)
            try:
                text = _read(response, deadline)
            finally:
                response.close()
        except (httpx2.RequestError, OSError) as error:
            raise self.explain(error) from error
        return Response(response.status_code, dict(response.headers.items()), text)

    def explain(self, error: Exception) -> ProviderError:
        detail = redact_urls(str(error)) or type(error).__name__
        if _is_tls_refusal(error):
            return FatalProviderError(
                f"TLS to {self._origin} failed ({detail}). Check the URL's scheme and host; for "
                "a private certificate authority, name its PEM file in SSL_CERT_FILE."
            )
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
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


def trusted_roots() -> ssl.SSLContext:
    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        raise FatalProviderError(
            f"Cannot load the trusted certificates ({error}). Check SSL_CERT_FILE."
        ) from error


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _proxy_for(url: httpx2.URL) -> str | None:
    if is_loopback(url.host) or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy:
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    register_url(proxy)
    return proxy


def _read(response: httpx2.Response, deadline: float) -> str:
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
        # The socket's time-out restarts with every byte, so a trickle would never trip it.
        if time.monotonic() > deadline:
            raise httpx2.ReadTimeout("the response is still arriving")
    return body.decode("utf-8", "surrogateescape")


def _is_tls_refusal(error: BaseException | None) -> bool:
    """Whether TLS failed for a lasting reason, unlike a connection lost in the handshake."""
    if not isinstance(error, httpx2.ConnectError):
        return False
    while error is not None and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    return error is not None and not isinstance(error, ssl.SSLEOFError | ssl.SSLZeroReturnError)
