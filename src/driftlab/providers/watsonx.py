"""IBM watsonx.ai's chat API on IBM Cloud. The SDK trades the key for a token, and renews it."""

import json
import os
import warnings
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import httpx2

from driftlab import credentials
from driftlab.errors import DriftlabError, FatalProviderError, ProviderError, TransientError
from driftlab.providers._body import chat_fields, check_params, encode
from driftlab.providers._faults import Advice
from driftlab.providers._http import Caught, HttpProvider, Route, Sdk, route_of
from driftlab.providers._wire import Wire
from driftlab.records import Request, WireRequest

if TYPE_CHECKING:
    import httpx

_PATH = "/ml/v1/text/chat"
# These belong to the older text-generation API, and the chat API does not apply them.
_NOT_FOR_CHAT = ("decoding_method", "top_k", "min_new_tokens", "stop_sequences")


@dataclass(kw_only=True)
class Watsonx(HttpProvider):
    project_id: str | None = None
    space_id: str | None = None
    # Where the key is traded for a token. None: IBM's service for IBM's regions, and
    # /identity/token under `base_url` for any other host.
    auth_url: str | None = None

    reply_format: ClassVar[str] = "watsonx"
    _url_variable = "WATSONX_URL"
    _default_url = "https://us-south.ml.cloud.ibm.com"
    _sdk = Sdk("ibm_watsonx_ai", "ibm-watsonx-ai", "watsonx")

    def prepare(self, request: Request) -> WireRequest:
        params = self._params()
        check_params(params, reserved=("project_id", "space_id"))
        if ignored := [name for name in params if name in _NOT_FOR_CHAT]:
            raise DriftlabError(
                f"watsonx's chat API has no {ignored[0]}: remove it from provider.params."
            )
        fields = chat_fields(request, "max_completion_tokens")
        body = {"model_id": self.model, **self._scope(), **fields, **params}
        return WireRequest(_PATH, encode(body))

    def check(self) -> None:
        super().check()
        if not self._scope():
            raise DriftlabError(
                f"Provider {self.name} needs WATSONX_PROJECT_ID. Set it in the environment or in "
                ".env, or set provider.project_id or provider.space_id."
            )
        if not all(url.startswith("https://") for url in (self._endpoint, self.auth_url) if url):
            raise DriftlabError(
                "watsonx needs https:// addresses. Correct WATSONX_URL, provider.base_url or "
                "provider.auth_url."
            )

    def _scope(self) -> dict[str, str]:
        if self.project_id and self.space_id:
            raise DriftlabError("Set provider.project_id or provider.space_id, not both.")
        if self.space_id:
            return {"space_id": self.space_id}
        project = self.project_id or os.environ.get("WATSONX_PROJECT_ID", "").strip()
        return {"project_id": project} if project else {}

    def _key(self) -> str | None:
        return self._read_key("WATSONX_API_KEY", required=True)

    def _advice(self) -> Advice:
        return Advice(
            key="Check WATSONX_API_KEY, and that it may use the project in WATSONX_PROJECT_ID.",
            model="Check provider.model, WATSONX_PROJECT_ID, and the region in WATSONX_URL.",
        )

    def _build_route(self) -> Route:
        import httpx
        from ibm_watsonx_ai import APIClient, Credentials
        from ibm_watsonx_ai.foundation_models import ModelInference

        base = self._endpoint
        addresses: dict[str, Any] = {"auth_url": self.auth_url}
        if base not in APIClient.PLATFORM_URLS_MAP:
            # Left to itself, the SDK would send the key to IBM's test host.
            addresses = {
                "auth_url": self.auth_url or f"{base}/identity/token",
                "platform_url": base,
            }
        credentials.register_url(self.auth_url or "")
        # The SDK's own clients retry unseen, and turn TLS checks off when one fails.
        transport = httpx.MockTransport(self._relay)

        def call(_: httpx2.Client) -> None:
            self._client = APIClient(
                Credentials(url=base, api_key=self._key(), **addresses),
                httpx_client=httpx.Client(transport=transport),
                async_httpx_client=httpx.AsyncClient(transport=transport),
                scope_validation=False,
                **self._scope(),
            )
            ModelInference(
                model_id=self.model, api_client=self._client, validate=False, max_retries=0
            ).chat([{"role": "user", "content": "-"}])

        try:
            with warnings.catch_warnings(action="ignore"):
                return route_of(call)
        except DriftlabError:
            raise
        except Exception as error:  # the SDK lets a malformed token raise anything
            raise self._unusable(error) from error

    def _current_route(self) -> Route:
        if self._route.headers["authorization"].startswith("Basic "):  # from the base URL
            return self._route
        try:
            token = self._client.token
        except DriftlabError:
            raise
        except Exception as error:
            raise self._unusable(error) from error
        headers = httpx2.Headers(self._route.headers)
        headers["authorization"] = f"Bearer {token}"
        return Route(self._route.url, headers)

    def _relay(self, request: "httpx.Request") -> "httpx.Response":
        """Catch the SDK's chat request, and send its token requests for it."""
        import httpx

        if request.url.path.endswith(_PATH):
            raise Caught(request.url, request.headers)
        url, headers = httpx2.URL(str(request.url)), httpx2.Headers(dict(request.headers))
        with closing(Wire(url, self.timeout_s, self._start_hint)) as wire:
            response = wire.exchange(request.method, url, headers, request.read())
        if response.status != 200:
            error = self._error(response)
            # No body is kept, since nothing of the token exchange may be recorded.
            if isinstance(error, TransientError):
                raise TransientError(f"No token: {error}", retry_after_s=error.retry_after_s)
            raise FatalProviderError(
                f"{url.host} gave no token for the key (HTTP {response.status}). "
                "Check WATSONX_API_KEY and WATSONX_URL."
            )
        granted = json.loads(response.body)
        for name in ("access_token", "refresh_token", "token"):
            credentials.register(granted.get(name))
        return httpx.Response(200, json=granted)

    def _unusable(self, error: Exception) -> ProviderError:
        return FatalProviderError(
            f"Cannot sign in to watsonx ({type(error).__name__}). Check WATSONX_URL and "
            "provider.auth_url."
        )
