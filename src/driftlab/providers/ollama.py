"""Calls Ollama's native API, which unlike its OpenAI API can refuse to truncate a prompt."""

import json
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import httpx2

from driftlab.core.errors import DriftlabError, FatalProviderError
from driftlab.core.records import RawResponse, Request, WireRequest
from driftlab.protocols.dialects import encode, without_none
from driftlab.providers._connections import Response
from driftlab.providers._http import JSON_HEADERS, HttpProvider, Route
from driftlab.providers._http_errors import ErrorHints
from driftlab.providers._message_formats import ollama_messages
from driftlab.providers._request_body import (
    check_params,
    logprob_fields,
    openai_messages,
    tool_fields,
)

_PATH = "/api/chat"
# Older servers silently ignore these fields.
_REFUSES_TO_TRUNCATE_SINCE = (0, 12, 6)
_LOGPROBS_SINCE = (0, 12, 11)
_TOP_LEVEL = ("format", "think", "keep_alive", "tools", "shift", "stream")
_OPTIONS = (
    "num_ctx",
    "num_batch",
    "num_gpu",
    "num_keep",
    "num_thread",
    "main_gpu",
    "use_mmap",
    "top_k",
    "min_p",
    "typical_p",
    "repeat_last_n",
    "repeat_penalty",
    "presence_penalty",
    "frequency_penalty",
    "stop",
)


@dataclass(kw_only=True)
class Ollama(HttpProvider):
    reply_format: ClassVar[str] = "ollama"
    can_unload: ClassVar[bool] = True
    _url_variable = "OLLAMA_BASE_URL"
    _default_url = "http://localhost:11434"
    _vendor_domains = (".ollama.com",)
    _connect_hint = (
        "Start it with `ollama serve`, or correct provider.base_url, OLLAMA_BASE_URL "
        "or OLLAMA_HOST."
    )

    def prepare(self, request: Request) -> WireRequest:
        top_level, options = _split_params(self._params())
        sampling = without_none(
            temperature=request.temperature,
            seed=request.seed,
            top_p=request.top_p,
            num_predict=request.max_tokens,
        )
        body = {
            "model": self.model,
            "messages": ollama_messages(openai_messages(request)),
            "stream": False,
            "truncate": False,
            "shift": False,
            "options": sampling | options,
            **logprob_fields(request),
            **tool_fields(request, self.reply_format, top_level),
            **top_level,
        }
        if body["shift"] is None:  # the server's own choice, so that its other clients can share
            del body["shift"]
        return WireRequest(_PATH, encode(body))

    def open(self) -> Mapping[str, Any]:
        facts = super().open()
        self._version = str(self._get("/api/version").get("version") or "")
        self._require_version(_REFUSES_TO_TRUNCATE_SINCE, "cuts long prompts without saying so")
        listed = self._find_model("/api/tags") or {}
        details = listed.get("details")
        return without_none(
            **facts,
            server="ollama",
            server_version=self._version or None,
            model_digest=listed.get("digest"),
            quantization=details.get("quantization_level") if isinstance(details, dict) else None,
            remote_host=listed.get("remote_host"),
        )

    def send(self, request: WireRequest) -> RawResponse:
        if '"logprobs":true' in request.body:
            self._require_version(_LOGPROBS_SINCE, "ignores logprobs")
        return super().send(request)

    def unload(self) -> None:
        response = self._call("POST", "/api/generate", {"model": self.model, "keep_alive": 0})
        if response.status != 200:
            raise self._error(response)
        deadline = time.monotonic() + self.timeout_s
        while self._find_model("/api/ps"):
            if time.monotonic() > deadline:
                raise DriftlabError(
                    f"Ollama still holds {self.model} after {self.timeout_s:g} s. "
                    "Stop the other clients that use it."
                )
            time.sleep(0.05)

    def _fallback_url(self) -> str:
        """Read OLLAMA_HOST as Ollama's own command does: any part may be left out."""
        if not (given := os.environ.get("OLLAMA_HOST", "").strip().strip("\"'")):
            return super()._fallback_url()
        scheme, _, rest = given.rpartition("://")
        address, slash, path = rest.partition("/")
        if address.count(":") > 1 and not re.search(r"[\[@]", address):
            address = f"[{address}]"
        if not scheme and not re.search(r":\d+$", address):
            address += ":11434"
        # A server that listens on every address is reached on loopback.
        address = re.sub(r"^(0\.0\.0\.0|\[::\]|)(?=:|$)", "127.0.0.1", address)
        return f"{scheme or 'http'}://{address}{slash}{path}"

    def _key(self) -> str | None:
        # The key for Ollama's cloud must not cross an unencrypted connection.
        is_safe = self._url().scheme == "https" or self.api_key_env
        return self._read_key("OLLAMA_API_KEY", required=False) if is_safe else None

    def _error_hints(self) -> ErrorHints:
        return ErrorHints(
            key="Check OLLAMA_API_KEY, which is sent only over HTTPS.",
            model=f"Run `ollama pull {self.model}`, or check provider.model, and that "
            "provider.base_url does not end in /v1.",
            context="Shorten the prompt, or raise provider.params.num_ctx.",
        )

    def _build_route(self, path: str = _PATH) -> Route:
        headers = httpx2.Headers(JSON_HEADERS)
        if key := self._key():
            headers["authorization"] = f"Bearer {key}"
        return Route(httpx2.URL(self._endpoint + path), headers)

    def _call(self, method: str, path: str, body: Mapping[str, Any] | None = None) -> Response:
        url, headers = self._with_url_credentials(self._build_route(path))
        return self._connections.exchange(
            method, url, headers, encode(body).encode() if body else None
        )

    def _get(self, path: str) -> dict[str, Any]:
        """Return the JSON object at `path`, or {}, since a proxy may allow only chat calls."""
        response = self._call("GET", path)
        try:
            value = json.loads(response.body)
        except ValueError:
            return {}
        return value if response.status == 200 and isinstance(value, dict) else {}

    def _find_model(self, path: str) -> dict[str, Any] | None:
        names = (self.model.lower(), f"{self.model.lower()}:latest")
        for entry in self._get(path).get("models") or ():
            if isinstance(entry, dict) and str(entry.get("name")).lower() in names:
                return entry
        return None

    def _require_version(self, oldest: tuple[int, int, int], flaw: str) -> None:
        version = tuple(int(part) for part in re.findall(r"\d+", self._version)[:3])
        # A build from source calls itself 0.0.0.
        if any(version) and version < oldest:
            raise FatalProviderError(
                f"Ollama {self._version} {flaw}. Upgrade to {'.'.join(map(str, oldest))} or later."
            )


def _split_params(params: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split params into top-level fields and model options. Ollama ignores a misplaced one."""
    nested = params.pop("options", {})
    if not isinstance(nested, dict):
        raise DriftlabError("provider.params.options must map option names to values.")
    check_params(params | nested, reserved=("truncate",))
    if unknown := [name for name in params if name not in _TOP_LEVEL + _OPTIONS]:
        raise DriftlabError(
            f"Ollama would ignore provider.params.{unknown[0]}. Use one of "
            f"{', '.join(_TOP_LEVEL + _OPTIONS)}, or put a newer option under "
            "provider.params.options."
        )
    top_level = {name: params.pop(name) for name in _TOP_LEVEL if name in params}
    return top_level, params | nested
