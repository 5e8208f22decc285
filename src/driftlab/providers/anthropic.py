"""Calls Anthropic's Messages API."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import httpx2

from driftlab.core.errors import DriftlabError
from driftlab.core.records import Request, WireRequest
from driftlab.protocols.dialects import encode, without_none
from driftlab.providers._http import HttpProvider, Route, Sdk, offline_client, request_headers
from driftlab.providers._http_errors import ErrorHints
from driftlab.providers._message_formats import anthropic_messages, system_texts
from driftlab.providers._request_body import (
    check_params,
    openai_messages,
    require_plain_tool_names,
    tool_fields,
)

_PATH = "/v1/messages"
# Later versions of the API, the SDK's own among them, reject these fields on every model.
_SAMPLING_VERSION = "2023-06-01"
_SAMPLING = {
    "temperature": "set temperature=null",
    "top_p": "set top_p=null",
    "top_k": "remove provider.params.top_k",
}


@dataclass(kw_only=True)
class Anthropic(HttpProvider):
    api_version: str = _SAMPLING_VERSION

    reply_format: ClassVar[str] = "anthropic"
    _url_variable = "ANTHROPIC_BASE_URL"
    _default_url = "https://api.anthropic.com"
    _sdk = Sdk("anthropic", "anthropic", "anthropic")

    def prepare(self, request: Request) -> WireRequest:
        params = self._params()
        check_params(params)
        require_plain_tool_names(request, "Anthropic", 128)
        for setting in ("seed", "logprobs"):
            if getattr(request, setting) is not None:
                raise DriftlabError(
                    f"Anthropic has no {setting}. Set {setting}=null, or list it in "
                    "provider.unsupported."
                )
        if request.max_tokens is None:
            raise DriftlabError("Anthropic has no default for max_tokens. Set it to a number.")
        if request.temperature is not None and request.top_p is not None:
            raise DriftlabError(
                "Anthropic takes temperature or top_p, not both. "
                "Set temperature=null or top_p=null."
            )
        messages = openai_messages(request)
        body = without_none(
            model=self.model,
            system="\n\n".join(system_texts(messages)) or None,
            messages=anthropic_messages(messages),
            max_tokens=request.max_tokens,
            temperature=request.temperature,
            top_p=request.top_p,
            **tool_fields(request, self.reply_format, params),
        )
        self._require_version_for(body | params)
        return WireRequest(_PATH, encode(body | params))

    def open(self) -> Mapping[str, Any]:
        return {**super().open(), "api_version": self._route.headers["anthropic-version"]}

    def _require_version_for(self, body: Mapping[str, Any]) -> None:
        if not re.fullmatch(r"\d{4}-\d\d-\d\d", self.api_version, re.ASCII):
            raise DriftlabError(
                f"provider.api_version is {self.api_version!r}. Give one of Anthropic's dates, "
                f"such as {_SAMPLING_VERSION}."
            )
        for name, fix in _SAMPLING.items():
            if name in body and self.api_version > _SAMPLING_VERSION:
                raise DriftlabError(
                    f"Anthropic's API version {self.api_version} has no {name}. "
                    f"Set provider.api_version={_SAMPLING_VERSION}, or {fix}."
                )

    def _key(self) -> str | None:
        return self._read_key(
            "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", required=self._is_vendor()
        )

    def _error_hints(self) -> ErrorHints:
        return ErrorHints(
            key="Check ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN, and that it may use this model.",
            model="Check provider.model, and that provider.base_url does not end in /v1.",
            max_tokens="Change max_tokens.",
        )

    def _build_route(self) -> Route:
        import anthropic

        key = self._key()
        sdk = anthropic.Anthropic(
            api_key=key or "none",
            base_url=self._endpoint,
            default_headers={"anthropic-version": self.api_version},
            http_client=offline_client(),
        )
        headers = request_headers(sdk.default_headers, has_key=key is not None)
        return Route(httpx2.URL(self._endpoint + _PATH), headers)
