"""Calls Google's Gemini API."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar

import httpx2

from driftlab.core.errors import DriftlabError
from driftlab.core.records import Request, WireRequest
from driftlab.protocols.dialects import encode, without_none
from driftlab.protocols.model_names import ignores_sampling
from driftlab.providers._http import JSON_HEADERS, HttpProvider, Route, request_headers
from driftlab.providers._http_errors import ErrorHints
from driftlab.providers._message_formats import gemini_contents, system_texts
from driftlab.providers._request_body import check_params, openai_messages, tool_fields

# Any other name in `params` is a generation setting. Gemini rejects the ones it does not know.
_TOP_LEVEL = (
    "safetySettings",
    "tools",
    "toolConfig",
    "cachedContent",
    "cacheControl",
    "serviceTier",
    "labels",
    "store",
)
_SAMPLING = {"temperature": "temperature", "topP": "top_p", "topK": "provider.params.topK"}


@dataclass(kw_only=True)
class Gemini(HttpProvider):
    api_version: str = "v1"

    reply_format: ClassVar[str] = "gemini"
    _url_variable = "GOOGLE_GEMINI_BASE_URL"
    _default_url = "https://generativelanguage.googleapis.com"

    def prepare(self, request: Request) -> WireRequest:
        settings = self._flat_params()
        check_params(self._params() | settings, reserved=("stream",))  # the path decides that
        top_level = {name: settings.pop(name) for name in _TOP_LEVEL if name in settings}
        settings |= without_none(
            temperature=request.temperature,
            seed=request.seed,
            topP=request.top_p,
            maxOutputTokens=request.max_tokens,
            responseLogprobs=None if request.logprobs is None else True,
            logprobs=request.logprobs or None,
        )
        self._refuse_ignored(settings)
        messages = openai_messages(request)
        system = [{"text": text} for text in system_texts(messages)]
        body = without_none(
            systemInstruction={"parts": system} if system else None,
            contents=gemini_contents(messages),
            generationConfig=settings or None,
            **tool_fields(request, self.reply_format, top_level),
        )
        return WireRequest(self._path(), encode(body | top_level), model_in_path=True)

    def _flat_params(self) -> dict[str, Any]:
        """Return the params in camel case. The API also takes snake case, which hides clashes."""
        params = {_camel(name): value for name, value in self._params().items()}
        nested = params.pop("generationConfig", {})
        if not isinstance(nested, dict):
            raise DriftlabError("provider.params.generationConfig must map names to values.")
        return params | {_camel(name): value for name, value in nested.items()}

    def _path(self) -> str:
        if not re.fullmatch(r"((models|tunedModels)/)?\w+([.-]\w+)*", self.model, re.ASCII):
            raise DriftlabError(
                f"{self.model!r} is not a Gemini model's name. Correct provider.model."
            )
        resource = self.model if "/" in self.model else f"models/{self.model}"
        return f"/{self.api_version}/{resource}:generateContent"

    def _refuse_ignored(self, settings: dict[str, Any]) -> None:
        """Newer models accept sampling settings and ignore them, so no server error would tell."""
        if not ignores_sampling(self.model):
            return
        for name, setting in _SAMPLING.items():
            if name in settings:
                fix = "Remove it" if name == "topK" else f"Set {setting}=null"
                raise DriftlabError(
                    f"{self.model} ignores {setting}, so the run would be mislabelled. {fix}."
                )

    def _key(self) -> str | None:
        if self._is_vendor():
            return self._read_key("GEMINI_API_KEY", "GOOGLE_API_KEY", required=True)
        # GOOGLE_API_KEY may open other Google services, so no other host gets it.
        return self._read_key("GEMINI_API_KEY", required=False)

    def _error_hints(self) -> ErrorHints:
        return ErrorHints(
            key="Check GEMINI_API_KEY, and that it may use this model.",
            model="Check provider.model; a preview model may need provider.api_version=v1beta.",
        )

    def _build_route(self) -> Route:
        # Google's SDK has no public attribute for these, so a test compares them with its request.
        headers = request_headers(JSON_HEADERS, {"x-goog-api-key": self._key()})
        return Route(httpx2.URL(self._endpoint + self._path()), headers)


def _camel(name: str) -> str:
    return re.sub(r"_([a-z])", lambda match: match[1].upper(), name)
