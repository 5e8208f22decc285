"""The base class of the providers that call an HTTP API.

A vendor's SDK supplies at most the address and the headers. driftlab sends the recorded body
itself, so no SDK can retry, redirect, rewrite the body or drop a field of the response.
"""

import base64
import os
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import metadata, util
from typing import Any, ClassVar, NamedTuple

import httpx2

from driftlab.core import credentials
from driftlab.core.cache_headers import is_cache_header
from driftlab.core.errors import DriftlabError, ProviderError, needs_extra
from driftlab.core.records import RawResponse, WireRequest
from driftlab.core.version import __version__
from driftlab.protocols.replies import read_reply
from driftlab.providers._connections import Connections, Response
from driftlab.providers._http_errors import ErrorHints, error_for_response, status_in_body
from driftlab.providers.base import Provider

JSON_HEADERS = {"content-type": "application/json", "user-agent": f"driftlab/{__version__}"}
_KEPT_HEADERS = frozenset(
    {
        # Request ids
        "x-request-id",
        "request-id",
        "apim-request-id",
        "x-global-transaction-id",
        # Gateways
        "via",
        "x-litellm-model-id",
        "x-ms-region",
    }
)


class Sdk(NamedTuple):
    module: str
    distribution: str
    extra: str


class Route(NamedTuple):
    """The URL of a request and its headers, including any credentials."""

    url: httpx2.URL
    headers: httpx2.Headers


@dataclass(kw_only=True)
class HttpProvider(Provider):
    base_url: str | None = None
    # The variable that holds the key for this address. None: the vendor's usual variable, but only
    # if the address is the vendor's own or comes from the environment.
    api_key_env: str | None = None
    timeout_s: float = 120.0
    # Request fields that only one model needs, by its name. `params` override them.
    model_params: dict[str, dict[str, Any]] = field(default_factory=dict)

    takes_images: ClassVar[bool] = True
    _url_variable: ClassVar[str]
    _default_url: ClassVar[str | None] = None
    _vendor_domains: ClassVar[tuple[str, ...]] = ()  # beside the host of `_default_url`
    _sdk: ClassVar[Sdk | None] = None
    _connect_hint: ClassVar[str] = "Check provider.base_url, and that the server is up."

    @abstractmethod
    def _key(self) -> str | None:
        """Return the API key, or raise `DriftlabError` if one is needed and missing."""

    @abstractmethod
    def _error_hints(self) -> ErrorHints: ...

    @abstractmethod
    def _build_route(self) -> Route:
        """Return the route of an inference call under `_endpoint`."""

    def check(self) -> None:
        if not 0 < self.timeout_s <= 86_400:
            raise DriftlabError(
                f"provider.timeout_s is {self.timeout_s}: it must be above 0 and at most 86400."
            )
        if self._sdk:
            with needs_extra(self._sdk.extra, f"Provider {self.name}"):
                if util.find_spec(self._sdk.module) is None:
                    raise ModuleNotFoundError(name=self._sdk.distribution)
        self._url()
        self._key()

    def open(self) -> Mapping[str, Any]:
        self.check()
        self._connections = Connections(self._url(), self.timeout_s, self._connect_hint)
        self._route = self._with_url_credentials(self._build_route())
        facts = {"endpoint": credentials.redact(self._endpoint)}
        if self._sdk:
            facts["sdk"] = f"{self._sdk.distribution} {metadata.version(self._sdk.distribution)}"
        return facts

    def billed_at(self) -> tuple[str | None, Mapping[str, Any]]:
        with suppress(DriftlabError):  # a dry run needs no address
            return self._endpoint, self._params()
        return None, self._params()

    def prepare_thread(self) -> None:
        self._connections.prepare_thread()

    def send(self, request: WireRequest) -> RawResponse:
        return self._send_to(self._route, request)

    def close(self) -> None:
        if hasattr(self, "_connections"):
            self._connections.close()

    def _send_to(self, route: Route, request: WireRequest, method: str = "POST") -> RawResponse:
        body = None if method == "GET" else request.body.encode()
        response = self._connections.exchange(method, *route, body)
        kept = {
            name: value
            for name, value in response.headers.items()
            if name in _KEPT_HEADERS or is_cache_header(name)
        }
        raw = self._recorded(response, kept)
        if response.status < 300 and status_in_body(raw.body) is None:
            return raw
        if response.status not in (401, 402, 408, 429) and self._is_filtered(raw):
            return RawResponse(credentials.redact_urls(raw.body), raw.http_status, kept)
        raise self._error(response, request.body)

    def _recorded(self, response: Response, headers: dict[str, str]) -> RawResponse:
        return RawResponse(response.body, response.status, headers)

    def _error(self, response: Response, sent: str = "") -> ProviderError:
        hints = self._error_hints()
        if self._withholds_key() and not self._url().userinfo:
            hints = replace(hints, key=self._how_to_send_a_key())
        return error_for_response(self.name, hints, sent, *response[:3])

    def _is_filtered(self, raw: RawResponse) -> bool:
        """Whether the error is a content filter's, which gateways report under any status."""
        try:
            return (
                '"error"' in raw.body
                and read_reply(self.reply_format, raw).empty_reason is not None
            )
        except ProviderError:
            return False

    def _params(self) -> dict[str, Any]:
        return {**self.model_params.get(self.model, {}), **self.params}

    def _url(self) -> httpx2.URL:
        """The base URL as the user gave it, with any credentials."""
        text = (self.base_url or os.environ.get(self._url_variable) or "").strip()
        text = text or self._fallback_url()
        where = f"provider.base_url or {self._url_variable}"
        if not text:
            raise DriftlabError(f"Provider {self.name} needs an address: set {where}.")
        return self._checked_url(text, where)

    def _checked_url(self, text: str, where: str) -> httpx2.URL:
        credentials.register_url(text)
        with suppress(httpx2.InvalidURL, UnicodeError):
            url = httpx2.URL(text)
            if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
                url.host.encode("idna")
                return url
        # Without its scheme, a URL's password is not recognised as one.
        shown = credentials.redact_urls(text).rpartition("@")[2]
        raise DriftlabError(f"{shown!r} is not an http:// or https:// URL. Correct {where}.")

    def _fallback_url(self) -> str:
        return self._default_url or ""

    @cached_property
    def _endpoint(self) -> str:
        """The base URL without user, password or query."""
        url = self._url()
        path = url.raw_path.partition(b"?")[0].decode().rstrip("/")
        return f"{url.scheme}://{url.netloc.decode()}{path}"

    def _is_vendor(self) -> bool:
        host = self._url().host
        is_usual = host == httpx2.URL(self._default_url or "").host
        return is_usual or f".{host}".endswith(self._vendor_domains)

    def _withholds_key(self) -> bool:
        """Whether to send no key. Anyone may have written a config, so its URL is not trusted."""
        return not (self.api_key_env or self._is_trusted_address())

    def _is_trusted_address(self) -> bool:
        """Whether the URL is the vendor's own, or comes from the environment, as the key does."""
        url = self._url()
        if not (self.base_url or "").strip() or (url.scheme == "https" and self._is_vendor()):
            return True
        try:
            own = httpx2.URL(os.environ.get(self._url_variable, "").strip() or self._fallback_url())
        except httpx2.InvalidURL:
            return False
        return (url.scheme, url.netloc) == (own.scheme, own.netloc)

    def _how_to_send_a_key(self) -> str:
        return (
            "No key is sent to provider.base_url unless you name its variable in "
            f"provider.api_key_env, or give the address as {self._url_variable}."
        )

    def _with_url_credentials(self, route: Route) -> Route:
        """Add the base URL's query, user and password, which `_endpoint` leaves out."""
        given = self._url()
        url, headers = route.url, httpx2.Headers(route.headers)
        if given.query:
            ours = url.params
            for name in given.params:
                ours = ours.remove(name)
            url = url.copy_with(query=b"&".join(filter(None, [str(ours).encode(), given.query])))
        return Route(url, self._with_basic_auth(headers, given))

    def _with_basic_auth(self, headers: httpx2.Headers, given: httpx2.URL) -> httpx2.Headers:
        if given.userinfo:
            pair = f"{given.username}:{given.password}".encode()
            headers["authorization"] = f"Basic {base64.b64encode(pair).decode()}"
        return headers

    def _read_key(self, *variables: str, required: bool) -> str | None:
        if self._withholds_key():
            if required:
                raise DriftlabError(
                    f"Provider {self.name} needs a key. {self._how_to_send_a_key()}"
                )
            return None
        if self.api_key_env:
            variables, required = (self.api_key_env,), True
        for variable in variables:
            if key := credentials.read_secret(variable, required=False):
                return key
        if required:
            raise DriftlabError(
                f"Provider {self.name} needs {' or '.join(variables)}. "
                "Set it in the environment or in .env."
            )
        return None


def offline_client() -> httpx2.Client:
    """Return a client that has httpx's default headers and cannot send anything."""
    return httpx2.Client(transport=httpx2.BaseTransport())


def request_headers(*layers: Mapping[str, object], has_key: bool = True) -> httpx2.Headers:
    """Merge `layers` of headers over httpx's defaults. A later layer overrides an earlier one.

    The SDKs insist on a key, so without one they get a placeholder, which is removed here.
    """
    headers = offline_client().headers
    for layer in layers:
        for name, value in layer.items():
            # An SDK marks an unset header with an object. The x-stainless headers tell the vendor
            # about this machine, and nothing about the call.
            if isinstance(value, str) and not name.lower().startswith("x-stainless-"):
                headers[name] = value
    if not has_key:
        for name in ("authorization", "x-api-key"):
            headers.pop(name, None)
    return headers
