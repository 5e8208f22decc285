"""Calls OpenAI's chat completions or Responses API, which Azure and other servers also offer."""

import os
import re
from dataclasses import dataclass, replace
from typing import ClassVar, Literal
from urllib.parse import quote

import httpx2

from driftlab.core import credentials
from driftlab.core.errors import RejectedRequestError
from driftlab.core.records import RawResponse, Request, WireRequest
from driftlab.protocols.dialects import encode
from driftlab.providers._http import JSON_HEADERS, HttpProvider, Route, request_headers
from driftlab.providers._http_errors import ErrorHints
from driftlab.providers._network import is_loopback
from driftlab.providers._request_body import chat_fields, check_params, require_plain_tool_names
from driftlab.providers._responses_api import hides_its_cut, responses_fields

_PATHS = {"chat": "/chat/completions", "responses": "/responses"}
_WANTS_RESPONSES = re.compile(
    r"/responses\b|Responses API|not a chat model|chatCompletion operation", re.I
)
_WANTS_CHAT = re.compile(
    r"chat/completions|not supported (with|in|by) the Responses API|responses operation", re.I
)
_AZURE_KEY, _ENTRA_TOKEN = "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"
_OPENAI_MODEL_HOSTS = (".openai.com", ".openai.azure.com", ".cognitiveservices.azure.com")


@dataclass(kw_only=True)
class OpenAI(HttpProvider):
    api: Literal["chat", "responses"] = "chat"
    # None chooses by host: OpenAI's newer models refuse the old name, and Ollama and older
    # llama.cpp builds ignore the new one.
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None

    _url_variable = "OPENAI_BASE_URL"
    _default_url: ClassVar[str | None] = "https://api.openai.com/v1"
    _vendor_domains: ClassVar[tuple[str, ...]] = (".api.openai.com",)

    def __post_init__(self) -> None:
        if self.api == "responses":
            self.unsupported = (*self.unsupported, "seed")

    @property
    def reply_format(self) -> str:  # type: ignore[override]
        return "responses" if self.api == "responses" else "openai"

    def prepare(self, request: Request) -> WireRequest:
        params = self._params()
        if self._is_vendor() or re.match(r"gpt-\d|o\d", self.model):  # other servers take any name
            require_plain_tool_names(request, "OpenAI", 64)
        if self.api == "responses":
            fields = responses_fields(request, params)
        else:
            check_params(params)
            fields = chat_fields(request, self._max_tokens_name(), params)
        return WireRequest(_PATHS[self.api], encode({"model": self.model, **fields}))

    def send(self, request: WireRequest) -> RawResponse:
        raw = super().send(request)
        if self.api == "responses" and hides_its_cut(request.body, raw.body):
            raise RejectedRequestError(
                "The token limit cut a reply, and this server's Responses API does not mark that. "
                "Raise max_tokens, or set provider.api=chat.",
                http_status=raw.http_status,
                body=raw.body,
            )
        return raw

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
        hints = self._hints(
            key, "Check provider.model, and provider.base_url, which usually ends in /v1."
        )
        fix = f"try provider.max_tokens_field={other}, or leave it out with max_tokens=null."
        return (
            replace(hints, max_tokens=f"Change max_tokens, {fix}") if self.api == "chat" else hints
        )

    def _hints(self, key: str, model: str) -> ErrorHints:
        if self.api == "chat":
            return ErrorHints(key, model, other_api=(_WANTS_RESPONSES, "provider.api=responses"))
        model += " A server that lacks the Responses API needs provider.api=chat."
        return ErrorHints(key, model, other_api=(_WANTS_CHAT, "provider.api=chat"))

    def _build_route(self) -> Route:
        signed_in = {"authorization": f"Bearer {key}"} if (key := self._key()) else {}
        headers = request_headers(signed_in, _headers_from_environment())
        return Route(httpx2.URL(self._endpoint + _PATHS[self.api]), headers)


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
        wire = super().prepare(request)
        deployment = f"/deployments/{self.model}" if self.api == "chat" else ""
        return WireRequest(f"/openai{deployment}{wire.path}", wire.body)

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
        model = "Check that provider.model is a deployment's name, and provider.api_version."
        return self._hints(key, model)

    def _build_route(self) -> Route:
        key, base = self._key(), f"{self._endpoint}/openai"
        signed_in = {"authorization": f"Bearer {key}"} if self._uses_entra() else {"api-key": key}
        if self.api == "responses":
            base = base.partition("/deployments")[0]
        elif "/deployments" not in self._url().path:  # the endpoint may name one already
            base += "/deployments/" + quote(self.model, safe="!$&'()*+,;=:@")
        url = httpx2.URL(base + _PATHS[self.api], params={"api-version": self.api_version})
        return Route(url, request_headers(_headers_from_environment(), signed_in))


def _headers_from_environment() -> dict[str, str | None]:
    """Return the headers that OpenAI's SDK sends. Importing it would take most of a second."""
    lines = (line.partition(":") for line in os.getenv("OPENAI_CUSTOM_HEADERS", "").split("\n"))
    return {
        **JSON_HEADERS,
        "accept": "application/json",
        "openai-organization": os.getenv("OPENAI_ORG_ID"),
        "openai-project": os.getenv("OPENAI_PROJECT_ID"),
        **{name.strip(): value.strip() for name, colon, value in lines if colon},
    }
