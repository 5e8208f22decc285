"""Signs in to watsonx with IBM's SDK, and sends the SDK's requests over our own connections.

The SDK's own HTTP clients retry silently and turn TLS verification off when it fails, and the SDK
would send credentials to hosts that it guesses. Nothing of the sign-in may be recorded.
"""

import logging
import math
import time
import warnings
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import httpx2

from driftlab.core import credentials
from driftlab.core.errors import FatalProviderError, ProviderError, TransientError
from driftlab.providers._connections import Connections
from driftlab.providers._http import Route
from driftlab.providers._http_errors import ErrorHints, error_for_response
from driftlab.providers._token_renewal import AccessToken

if TYPE_CHECKING:
    import httpx

DALLAS = "https://us-south.ml.cloud.ibm.com"
_ON_AWS = "https://us-east-1.aws.wxai.ibm.com"
_VERSION_ROUTE = "/ml/wml_services/v2/version"

# The SDK logs each error that it raises, which without a handler would be printed.
logging.getLogger("ibm_watsonx_ai").addHandler(logging.NullHandler())


def is_ibm_region(base: str) -> bool:
    from ibm_watsonx_ai import APIClient

    return base in APIClient.PLATFORM_URLS_MAP


@dataclass(frozen=True)
class SignIn:
    """Each call signs in again and returns a new access token."""

    base: str
    auth_url: str | None
    # For the SDK's `Credentials`. Only Cloud Pak for Data has a username.
    account: dict[str, Any] = field(repr=False)
    chat_path: str
    timeout_s: float
    fix: str  # what to tell the user if the credentials are refused
    facts: dict[str, str] = field(default_factory=dict)  # the server's kind and version

    def __call__(self) -> AccessToken:
        from ibm_watsonx_ai.wml_client_error import WMLClientError

        errors: list[ProviderError] = []
        try:
            with warnings.catch_warnings(action="ignore"):
                route = self._chat_route(errors)
        except Exception as error:  # the SDK wraps our errors, and a malformed token raises any
            # With a password it tries two routes, and the one that was down may be the right one.
            errors.sort(key=lambda failure: isinstance(failure, TransientError))
            if errors:
                raise errors[-1] from None
            message = error.error_msg if isinstance(error, WMLClientError) else "no usable token"
            fix = "Check WATSONX_URL and provider.auth_url."
            if "version" in message:
                fix = "If Cloud Pak for Data does not tell its version, set WATSONX_CPD_VERSION."
            cause = credentials.redact_urls(message).rstrip(". ")
            raise FatalProviderError(f"Cannot sign in to watsonx ({cause}). {fix}") from None
        token = route.headers["authorization"].partition(" ")[2]
        credentials.register(token)
        return AccessToken(route, math.inf if "token" in self.account else _lifetime_s(token))

    def _address(self) -> dict[str, Any]:
        if "username" in self.account or is_ibm_region(self.base):
            return {"url": self.base, "auth_url": self.auth_url}
        # A gateway. The SDK chooses how to sign in by words in the address, such as "aws", so it
        # is given that of a region which signs in as `auth_url` does.
        auth_url = self.auth_url or f"{self.base}/identity/token"
        return {"url": _ON_AWS if "/apikeys/token" in auth_url else DALLAS, "auth_url": auth_url}

    def _chat_route(self, errors: list[ProviderError]) -> Route:
        """Sign in, and return the route of a chat call. Failed requests are added to `errors`."""
        import httpx
        from ibm_watsonx_ai import APIClient, Credentials

        send = self._send

        class Transport(httpx.BaseTransport):
            def handle_request(self, request: httpx.Request) -> httpx.Response:
                try:
                    return send(request)
                except ProviderError as failure:
                    errors.append(failure)
                    raise

        client = APIClient(
            Credentials(**self._address(), **self.account),
            httpx_client=httpx.Client(transport=Transport()),
            async_httpx_client=httpx.AsyncClient(transport=httpx.AsyncBaseTransport()),  # unused
            scope_validation=False,
        )
        if client.ICP_PLATFORM_SPACES:
            self.facts.update(server="cpd", server_version=str(client.credentials.version))
        headers = httpx2.Headers(dict(client.httpx_client.headers))
        headers.update(client.get_headers(include_user_agent=True))
        url = httpx2.URL(self.base + self.chat_path, params={"version": client.version_param})
        return Route(url, headers)

    def _send(self, request: "httpx.Request") -> "httpx.Response":
        import httpx

        named = [httpx.URL(url).netloc for url in (self.base, self.auth_url) if url]
        if request.url.netloc not in named and not is_ibm_region(self.base):
            raise httpx.ConnectError("credentials go only to a host that the user named")
        url, headers = httpx2.URL(str(request.url)), httpx2.Headers(dict(request.headers))
        hint = "Check WATSONX_URL and provider.auth_url."
        with closing(Connections(url, self.timeout_s, hint)) as connections:
            response = connections.exchange(request.method, url, headers, request.read() or None)
        if response.status != 200:
            error = error_for_response(
                f"Sign-in at {url.host}", ErrorHints(self.fix), "", *response[:3]
            )
            if isinstance(error, TransientError):
                raise TransientError(str(error), retry_after_s=error.retry_after_s)
            if not url.path.endswith(_VERSION_ROUTE):  # which a cluster need not offer
                raise FatalProviderError(
                    f"{url.host} gave no token (HTTP {response.status}). {self.fix}"
                )
        answer = httpx.Response(response.status, content=response.body.encode(errors="replace"))
        with suppress(ValueError, AttributeError):
            for name in ("access_token", "accessToken", "refresh_token", "token"):
                credentials.register(answer.json().get(name))
        return answer


def _lifetime_s(token: str) -> float:
    """Return the token's lifetime, by the issuer's clock if possible, since ours may differ."""
    from ibm_watsonx_ai.utils.auth import get_token_payload

    try:
        claims = get_token_payload(token)
        return float(claims["exp"] - claims.get("iat", time.time()))
    except (ValueError, LookupError, TypeError):
        return math.inf
