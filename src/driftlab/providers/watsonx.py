"""Calls IBM watsonx.ai's chat API on IBM Cloud, on Cloud Pak for Data, or behind a gateway."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from driftlab.core import credentials
from driftlab.core.errors import (
    DriftlabError,
    FatalProviderError,
    RejectedRequestError,
    TransientError,
)
from driftlab.core.records import RawResponse, Request, WireRequest
from driftlab.protocols.dialects import encode, without_none
from driftlab.protocols.model_names import DEPLOYMENT
from driftlab.providers._http import HttpProvider, Route, Sdk
from driftlab.providers._http_errors import ErrorHints
from driftlab.providers._request_body import chat_fields, check_params
from driftlab.providers._token_renewal import TokenRenewer
from driftlab.providers._watsonx_sign_in import DALLAS, SignIn, is_ibm_region

# These belong to the older text-generation API, and the chat API does not apply them.
_NOT_FOR_CHAT = ("decoding_method", "top_k", "min_new_tokens", "stop_sequences")
# The SDK's name for each way to sign in, with its variable. The first that is set is used.
_SECRETS = {"api_key": "WATSONX_API_KEY", "password": "WATSONX_PASSWORD", "token": "WATSONX_TOKEN"}


@dataclass(kw_only=True)
class Watsonx(HttpProvider):
    """`model` is a foundation model's id, or deployment/ID for a deployed one."""

    project_id: str | None = None
    space_id: str | None = None
    # Where credentials are traded for a token. None: IBM's service for IBM's regions, the
    # cluster's own for Cloud Pak for Data, and /identity/token under `base_url` for a gateway.
    auth_url: str | None = None

    reply_format: ClassVar[str] = "watsonx"
    _url_variable = "WATSONX_URL"
    _default_url = DALLAS
    _sdk = Sdk("ibm_watsonx_ai", "ibm-watsonx-ai", "watsonx")

    def prepare(self, request: Request) -> WireRequest:
        params = self._params()
        check_params(params, reserved=("project_id", "space_id"))
        if ignored := [name for name in params if name in _NOT_FOR_CHAT]:
            raise DriftlabError(
                f"watsonx's chat API has no {ignored[0]}: remove it from provider.params."
            )
        if isinstance(choice := params.get("tool_choice"), str):
            raise DriftlabError(
                f"watsonx takes {choice} as provider.params.tool_choice_option. Rename tool_choice."
            )
        fields = chat_fields(request, "max_completion_tokens", params)
        if self._deployment():
            return WireRequest(self._path(), encode(fields), model_in_path=True)
        return WireRequest(
            self._path(), encode({"model_id": self.model, **self._scope(), **fields})
        )

    def check(self) -> None:
        credentials.register_url(self.auth_url or "")
        super().check()
        if not self._scope() and not self._deployment():
            raise DriftlabError(
                f"Provider {self.name} needs WATSONX_PROJECT_ID or WATSONX_SPACE_ID. Set it in the "
                "environment or in .env, or set provider.project_id or provider.space_id."
            )
        if not all(url.startswith("https://") for url in (self._endpoint, self.auth_url) if url):
            raise DriftlabError(
                "watsonx needs https:// addresses. Correct WATSONX_URL, provider.base_url or "
                "provider.auth_url."
            )

    def open(self) -> Mapping[str, Any]:
        return {**super().open(), **self._sign_in.facts}

    def send(self, request: WireRequest) -> RawResponse:
        if request.model_in_path:
            self._reject_ignored_settings(request)
        token = self._renewer.current()
        try:
            raw = self._send_to(self._with_url_credentials(token.route), request)
        except FatalProviderError as error:
            if error.http_status != 401 or "token" in self._account():
                raise
            expired = "expire" in (error.body or "").lower()
            if not self._renewer.after_refusal(token, expired=expired):
                raise
            # The runner makes the next attempt, so that this one stays on record.
            raise TransientError(
                f"{self.name} no longer takes the token (HTTP 401), so a new one is needed.",
                http_status=401,
                body=error.body,
            ) from None
        token.accepted = True
        return raw

    def _reject_ignored_settings(self, request: WireRequest) -> None:
        version = self._sign_in.facts.get("server_version")
        if version in ("5.0", "5.1") and (sent := json.loads(request.body).keys() - {"messages"}):
            raise RejectedRequestError(
                f"Deployments on Cloud Pak for Data {version} do not apply {min(sent)}. Set "
                "provider.unsupported=[temperature,seed,top_p,max_tokens,logprobs], and no "
                "provider.params."
            )

    def _path(self) -> str:
        # IBM's SDK has no public attribute for it, so a test compares it with the SDK's request.
        deployment = self._deployment()
        return f"/ml/v1/deployments/{deployment}/text/chat" if deployment else "/ml/v1/text/chat"

    def _deployment(self) -> str | None:
        if not self.model.startswith(DEPLOYMENT):
            return None
        name = self.model.removeprefix(DEPLOYMENT)
        if not re.fullmatch(r"[\w-]+", name, re.ASCII):
            raise DriftlabError(
                f"{name!r} is not a deployment's id or serving name. Correct provider.model."
            )
        return name

    def _scope(self) -> dict[str, str]:
        if self.project_id and self.space_id:
            raise DriftlabError("Set provider.project_id or provider.space_id, not both.")
        choices = (
            ("space_id", self.space_id),
            ("project_id", self.project_id or _env("WATSONX_PROJECT_ID")),
            ("space_id", _env("WATSONX_SPACE_ID")),
        )
        return next(({name: value} for name, value in choices if value), {})

    def _key(self) -> str | None:
        # A password may hold characters that no key has.
        if (
            self._kind_of_secret() == "password"
            and _env("WATSONX_PASSWORD")
            and not self._withholds_key()
        ):
            credentials.register(password := os.environ["WATSONX_PASSWORD"])
            return password
        return self._read_key("WATSONX_API_KEY", "WATSONX_TOKEN", required=True)

    def _kind_of_secret(self) -> str:
        if self.api_key_env:
            found = (kind for kind, variable in _SECRETS.items() if variable == self.api_key_env)
        else:
            found = (kind for kind, variable in _SECRETS.items() if _env(variable))
        return next(found, "api_key")

    def _is_vendor(self) -> bool:
        return is_ibm_region(self._endpoint)

    def _account(self) -> dict[str, str]:
        secret, kind = self._key(), self._kind_of_secret()
        username = None if is_ibm_region(self._endpoint) else _env("WATSONX_USERNAME")
        if kind == "password" and not username:
            raise DriftlabError(
                "WATSONX_PASSWORD is for Cloud Pak for Data: set WATSONX_USERNAME too, and the "
                "cluster's address in WATSONX_URL. IBM Cloud needs WATSONX_API_KEY."
            )
        version = _env("WATSONX_CPD_VERSION") if username else None
        return without_none(**{kind: secret}, username=username, version=version)

    def _error_hints(self) -> ErrorHints:
        return ErrorHints(
            key=f"{self._sign_in_fix} It must have access to the project, space or deployment.",
            model="Check provider.model, WATSONX_PROJECT_ID, and the region in WATSONX_URL.",
        )

    @property
    def _sign_in_fix(self) -> str:
        account = self._account()
        if "token" in account:
            return "WATSONX_TOKEN may have expired, and only WATSONX_API_KEY can be renewed."
        if "username" in account:
            secret = _SECRETS["password" if "password" in account else "api_key"]
            return f"Check WATSONX_USERNAME, {secret} and WATSONX_URL."
        if is_ibm_region(self._endpoint):
            return "Check WATSONX_API_KEY and WATSONX_URL."
        return "Check WATSONX_API_KEY and WATSONX_URL (Cloud Pak for Data needs WATSONX_USERNAME)."

    def _build_route(self) -> Route:
        self._sign_in = SignIn(
            base=self._endpoint,
            auth_url=self.auth_url,
            account=self._account(),
            chat_path=self._path(),
            timeout_s=self.timeout_s,
            fix=self._sign_in_fix,
        )
        self._renewer = TokenRenewer(self._sign_in)
        return self._renewer.token.route


def _env(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None
