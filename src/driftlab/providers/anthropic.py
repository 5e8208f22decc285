"""Anthropic's Messages API."""

from dataclasses import dataclass
from typing import ClassVar

import httpx2

from driftlab.errors import DriftlabError
from driftlab.providers._body import chat_messages, check_params, encode, present
from driftlab.providers._faults import Advice
from driftlab.providers._http import HttpProvider, Route, Sdk, route_of
from driftlab.records import Request, WireRequest

_PATH = "/v1/messages"


@dataclass(kw_only=True)
class Anthropic(HttpProvider):
    reply_format: ClassVar[str] = "anthropic"
    _url_variable = "ANTHROPIC_BASE_URL"
    _default_url = "https://api.anthropic.com"
    _sdk = Sdk("anthropic", "anthropic", "anthropic")

    def prepare(self, request: Request) -> WireRequest:
        params = self._params()
        check_params(params)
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
        messages = chat_messages(request)
        system = [message["content"] for message in messages if message["role"] == "system"]
        body = present(
            model=self.model,
            system="\n\n".join(system) or None,
            messages=[message for message in messages if message["role"] != "system"],
            max_tokens=request.max_tokens,
            temperature=request.temperature,
            top_p=request.top_p,
        )
        return WireRequest(_PATH, encode(body | params))

    def _key(self) -> str | None:
        return self._read_key("ANTHROPIC_API_KEY", required=self._is_vendor())

    def _advice(self) -> Advice:
        return Advice(
            key="Check ANTHROPIC_API_KEY, and that it may use this model.",
            model="Check provider.model, and that provider.base_url does not end in /v1.",
            max_tokens="Change max_tokens.",
        )

    def _build_route(self) -> Route:
        import anthropic

        key = self._key()

        def call(http: httpx2.Client) -> None:
            client = anthropic.Anthropic(
                api_key=key or "none",
                base_url=self._endpoint,
                http_client=http,
                max_retries=0,
                timeout=self.timeout_s,
            )
            client.post(_PATH, body={}, cast_to=httpx2.Response)

        return route_of(call, signed=key is not None)
