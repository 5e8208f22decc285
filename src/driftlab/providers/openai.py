"""Calls OpenAI's chat completions API, which Azure, vLLM, llama.cpp and gateways also offer."""

from dataclasses import dataclass
from typing import ClassVar, Literal
from urllib.parse import quote

import httpx2

from driftlab.core import credentials
from driftlab.core.records import Request, WireRequest
from driftlab.protocols.dialects import encode
from driftlab.providers._http import HttpProvider, Route, Sdk, offline_client, request_headers
from driftlab.providers._http_errors import ErrorHints
from driftlab.providers._network import is_loopback
from driftlab.providers._request_body import chat_fields, check_params

_PATH = "/chat/completions"
_AZURE_KEY, _ENTRA_TOKEN = "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"
_OPENAI_MODEL_HOSTS = (".openai.com", ".openai.azure.com", ".cognitiveservices.azure.com")


@dataclass(kw_only=True)
class OpenAI(HttpProvider):
    # None chooses by host: OpenAI's newer models refuse the old name, and Ollama and older
    # llama.cpp builds ignore the new one.
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None

    reply_format: ClassVar[str] = "openai"
    _url_variable = "OPENAI_BASE_URL"
    _default_url: ClassVar[str | None] = "https://api.openai.com/v1"
    _vendor_domains: ClassVar[tuple[str, ...]] = (".api.openai.com",)
    _sdk = Sdk("openai", "openai", "all")

    def prepare(self, request: Request) -> WireRequest:
        params = self._params()
        check_params(params)
        fields = chat_fields(request, self._max_tokens_name(), params)
        return WireRequest(_PATH, encode({"model": self.model, **fields}))

    def _max_tokens_name(self) -> str:
        is_openai = self._url().host.endswith(_OPENAI_MODEL_HOSTS)
        return self.max_tokens_field or ("max_completion_tokens" if is_openai else "max_tokens")

    def _key(self) -> str | None:
        if self._is_unencrypted() and not self.api_key_env:
            return None
        return self._read_key("OPENAI_API_KEY", required=self._is_vendor())

    def _is_unencrypted(self) -> bool:
        url = self._url()
        return url.scheme == "http" and not is_loopback(url.host)

    def _error_hints(self) -> ErrorHints:
        key = f"Check {self.api_key_env or 'OPENAI_API_KEY'}, and that it may use this model."
        if not self.api_key_env and self._is_unencrypted():
            key = "No key is sent over plain HTTP unless provider.api_key_env names its variable."
        other = "max_completion_tokens" if self._max_tokens_name() == "max_tokens" else "max_tokens"
        return ErrorHints(
            key=key,
            model="Check provider.model, and provider.base_url, which usually ends in /v1.",
            max_tokens=f"Change max_tokens, try provider.max_tokens_field={other}, "
            "or leave it out with max_tokens=null.",
        )

    def _build_route(self) -> Route:
        import openai

        key = self._key()
        sdk = openai.OpenAI(
            base_url=self._endpoint, api_key=key or "none", http_client=offline_client()
        )
        headers = request_headers(sdk.auth_headers, sdk.default_headers, has_key=key is not None)
        return Route(httpx2.URL(self._endpoint + _PATH), headers)


@dataclass(kw_only=True)
class AzureOpenAI(OpenAI):
    """An Azure OpenAI deployment: `model` is its name, and `base_url` the resource's endpoint."""

    api_version: str
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = (
        "max_completion_tokens"
    )

    _url_variable = "AZURE_OPENAI_ENDPOINT"
    _default_url = None
    _vendor_domains = (
        *(".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com"),
        *(".api.cognitive.microsoft.com", ".openai.azure.us", ".openai.azure.cn"),
    )

    def prepare(self, request: Request) -> WireRequest:
        # The body names the deployment too, so the hash needs no path.
        return WireRequest(
            f"/openai/deployments/{self.model}{_PATH}", super().prepare(request).body
        )

    def _max_tokens_name(self) -> str:
        return self.max_tokens_field or "max_completion_tokens"

    def _key(self) -> str | None:
        is_unset = self.api_key_env and not credentials.read_secret(
            self.api_key_env, required=False
        )
        if is_unset and self._is_trusted_address() and (token := self._entra_token()):
            return token
        return self._read_key(_AZURE_KEY, _ENTRA_TOKEN, required=True)

    def _entra_token(self) -> str | None:
        return credentials.read_secret(_ENTRA_TOKEN, required=False)

    def _uses_entra(self) -> bool:
        return self._key() == self._entra_token()

    def _error_hints(self) -> ErrorHints:
        key = (
            f"Check {self.api_key_env or _AZURE_KEY}, and that it belongs to this resource. If the "
            f"resource takes only Entra ID, unset it and set {_ENTRA_TOKEN}."
        )
        if self._uses_entra():
            key = (
                f"Check the role behind {_ENTRA_TOKEN}. If it has expired, take a new one from "
                "`az account get-access-token --resource https://cognitiveservices.azure.com`."
            )
        return ErrorHints(
            key=key,
            model="Check that provider.model is a deployment's name, and provider.api_version.",
        )

    def _build_route(self) -> Route:
        import openai

        key, is_token = self._key(), self._uses_entra()
        sdk = openai.AzureOpenAI(
            azure_endpoint=self._endpoint,
            api_version=self.api_version,
            api_key=None if is_token else key,
            azure_ad_token=key if is_token else None,
            http_client=offline_client(),
        )
        base = str(sdk.base_url).rstrip("/")
        if "/deployments" not in sdk.base_url.path:  # the endpoint may name a deployment already
            base += "/deployments/" + quote(self.model, safe="!$&'()*+,;=:@")
        url = httpx2.URL(base + _PATH, params={"api-version": self.api_version})
        return Route(url, request_headers(sdk.default_headers, sdk.auth_headers))
