"""Calls the user's own HTTP service, escaping a case's text in the body, URL and headers."""

import json
import re
import string
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, get_args
from urllib.parse import parse_qsl, quote

import httpx2

from driftlab.core import credentials
from driftlab.core.errors import DriftlabError, ProviderError, TransientError, UnreachableError
from driftlab.core.records import Case, DecisionSettings, RawResponse, Tool, WireRequest
from driftlab.core.templates import PLACEHOLDER, fill_template, placeholders
from driftlab.files.cases import Columns
from driftlab.files.row import as_text
from driftlab.protocols.dialects import encode
from driftlab.protocols.request_labels import strings_in
from driftlab.protocols.returned_format import ReturnedFormat
from driftlab.protocols.streams import STREAM_TYPES, has_end_marker, has_text, is_stream
from driftlab.providers._connections import Response
from driftlab.providers._http import JSON_HEADERS, HttpProvider, Route
from driftlab.providers._http_errors import ErrorHints
from driftlab.providers.base import Parameter
from driftlab.providers.case_values import columns_for, value_of, with_follow_up

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_SECRET_HEADER = re.compile(
    r"auth(?!or\b)|cookie|credential|(?:signature|key|token|secret|password)$", re.IGNORECASE
)
# Narrower, since a column may well fill `Idempotency-Key` or `product_key`.
_CREDENTIAL = re.compile(
    r"auth(?!or\b)|cookie|credential"
    r"|(?:signature|token|secret|password|(?:^|api|access|secret|subscription)[-_]?key)$",
    re.IGNORECASE,
)
# With these, a server says that it did not handle the request.
_NOT_HANDLED = (408, 425, 429)
_IN_A_HEADER = re.compile(f"{PLACEHOLDER.pattern}|{credentials.ENV_REFERENCE.pattern}")


@dataclass(kw_only=True)
class Service(HttpProvider):
    url: str
    method: Literal["POST", "GET", "PUT"] = "POST"
    body: Any = None  # None: {"prompt": "{{prompt}}"}, or no body for GET
    response_field: str | None = None
    stream_field: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    # The statuses after which a POST is sent again, and "timeout" for when no answer came.
    retry_on: tuple[int | Literal["timeout"], ...] = ()
    base_url: str | None = field(default=None, init=False)
    api_key_env: str | None = field(default=None, init=False)
    _marks_the_end: bool = field(default=False, init=False)  # a stream has ended with a marker
    unsupported: tuple[Parameter, ...] = get_args(Parameter)

    subject_kind: ClassVar[str] = "service"
    _url_variable = "provider.url"
    _connect_hint = "Check provider.url, and that the service is up."

    def case_columns(self) -> Columns:
        return columns_for(self._placeholders)

    def recorded_format(self, decisions: DecisionSettings) -> str:
        if self.response_field and self.stream_field:
            raise DriftlabError(
                "provider.response_field is for a whole response, and provider.stream_field for a "
                "stream. Keep one."
            )
        form = ReturnedFormat.of(self.response_field, decisions)
        return str(form._replace(stream_field=self.stream_field or ""))

    def receives_history(self) -> bool:
        return not {"messages", "system"}.isdisjoint(self._placeholders)

    def request_for_case(
        self, case: Case, sampling: Mapping[str, Any], tools: tuple[Tool, ...]
    ) -> WireRequest:
        if case.files:
            raise DriftlabError(
                "task.files gives files to a function, or images to a model. To send a file to "
                "your service, call it from a function with provider=python."
            )
        return with_follow_up(case, self._request, self.subject_kind)

    def setting_warnings(self) -> list[str]:
        names = set(self._placeholders)
        if "trial_id" in names or names.isdisjoint(("id", "case_id")):
            return []
        return [
            "Every repeat of a case sends the same id. If it names a session, the repeats share "
            "one history, which looks like drift. Send {{trial_id}} for that."
        ]

    def _request(self, case: Case) -> WireRequest:

        def text(name: str) -> str:
            return "" if (value := value_of(case, name)) is None else as_text(value)

        def fill(part: Any) -> Any:
            if isinstance(part, dict):
                return {key: fill(item) for key, item in part.items()}
            if not isinstance(part, str):
                return list(map(fill, part)) if isinstance(part, list) else part
            whole = PLACEHOLDER.fullmatch(part)
            return value_of(case, whole[1]) if whole else fill_template(part, text)

        outside = placeholders(" ".join([self.url, *self.headers.values()]))
        path = credentials.redact_urls(re.sub(r"^\w+://[^/?]*", "", self.url.strip()))
        slots = {name: text(name) for name in outside}
        return WireRequest(path, encode(fill(self._body)), bool(slots), slots)

    def send(self, request: WireRequest) -> RawResponse:
        route = self._route_with(request.slots) if request.slots else self._route
        try:
            return self._send_to(route, request, self.method)
        except TransientError as error:
            failure = error.http_status or "timeout"
            not_handled = isinstance(error, UnreachableError) or failure in _NOT_HANDLED
            if self.method != "POST" or not_handled or failure in self.retry_on:
                raise
            raise ProviderError(
                f"{error} It may have acted, so it was not sent again. If that is safe, set "
                f"provider.retry_on=[{failure}].",
                http_status=error.http_status,
                body=error.body,
            ) from error

    def _recorded(self, response: Response, headers: dict[str, str]) -> RawResponse:
        """Record that a response is a stream, and when its first text came."""
        media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        headers |= {"content-type": media_type} if media_type in STREAM_TYPES else {}
        raw = RawResponse(response.body, response.status, headers)
        form = ReturnedFormat(stream_field=self.stream_field or "")
        if response.status >= 300 or not is_stream(raw, form):
            return raw
        # Where only a closed connection ends the body, nothing else shows that it broke off.
        has_ended = has_end_marker(raw)
        if self._marks_the_end and not has_ended:
            raise TransientError("The stream broke off before its usual end.", body=raw.body)
        self._marks_the_end |= has_ended
        sent = raw.body.encode("utf-8", "surrogateescape")

        def has_text_by(arrival: tuple[int, float]) -> bool:
            start = replace(raw, body=sent[: arrival[0]].decode("utf-8", "surrogateescape"))
            return has_text(start, self.stream_field or "")

        first = bisect_left(response.arrivals, True, key=has_text_by)
        return replace(raw, first_token_ms=next((ms for _, ms in response.arrivals[first:]), None))

    @property
    def _body(self) -> Any:
        if self.params or self.model_params:
            raise DriftlabError("A service takes no provider.params. Put them in provider.body.")
        if self.method == "GET":
            if self.body is not None:
                raise DriftlabError("provider.method=GET sends no body. Remove provider.body.")
            return {}
        if isinstance(self.body, str):
            try:
                return json.loads(self.body)
            except ValueError:
                raise DriftlabError(
                    """provider.body is not JSON. Write it as '{"question": "{{prompt}}"}'."""
                ) from None
        return {"prompt": "{{prompt}}"} if self.body is None else self.body

    @property
    def _placeholders(self) -> tuple[str, ...]:
        texts = [self.url, *self.headers.values(), *strings_in(self._body)]
        if not set(found := placeholders(" ".join(texts))) - {"trial_id"}:
            raise DriftlabError(
                "Every case would send the same request. Put {{prompt}}, or a column's name in "
                "double braces, in provider.body or provider.url."
            )
        return found

    def _url(self) -> httpx2.URL:
        if "{{" in "/".join(self.url.split("/", 3)[:3]).partition("?")[0]:
            raise DriftlabError(
                "No case may choose the host. Keep placeholders to provider.url's path and query."
            )
        return self._checked_url(self.url.strip(), "provider.url")

    def _key(self) -> None:
        for name, value in parse_qsl(self.url.partition("?")[2]):
            _refuse_a_secret_column(f"The '{name}' of provider.url", name, value)
        for name, value in self.headers.items():
            _refuse_a_secret_column(f"provider.headers.{name}", name, value)
        self._headers(dict.fromkeys(self._placeholders, ""))

    def _error_hints(self) -> ErrorHints:
        return ErrorHints(
            key="Check provider.headers, and the variables that they name.",
            model="Check provider.url and provider.method.",
            address="provider.url",
            fields="provider.body",
        )

    def _build_route(self) -> Route:
        return self._route_with(dict.fromkeys(self._placeholders, ""))

    def _with_url_credentials(self, route: Route) -> Route:
        return route  # `_route_with` has added them

    def _route_with(self, slots: Mapping[str, str]) -> Route:
        def escaped(name: str) -> str:
            text = quote(slots[name], safe="", errors="surrogatepass")
            return text if text.strip(".") else text.replace(".", "%2E")  # not a step up the path

        url, headers = httpx2.URL(fill_template(self.url.strip(), escaped)), self._headers(slots)
        return Route(url.copy_with(userinfo=b""), self._with_basic_auth(headers, url))

    def _headers(self, slots: Mapping[str, str]) -> httpx2.Headers:
        def part(found: re.Match[str]) -> str:
            return _for_a_header(slots[found[1]]) if found[1] else credentials.read_secret(found[2])

        headers = httpx2.Headers(JSON_HEADERS)
        if self.method == "GET":
            del headers["content-type"]
        for name, value in self.headers.items():
            if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
                raise DriftlabError(
                    f"provider.headers.{name} must be one line of ASCII. Correct it."
                )
            if _SECRET_HEADER.search(name) and not _IN_A_HEADER.search(value):
                raise DriftlabError(
                    f"provider.headers.{name} looks like a credential. Keep it in the environment "
                    "or .env, and name the variable, as in 'Bearer ${MY_TOKEN}'."
                )
            headers[name] = _IN_A_HEADER.sub(part, value).strip()
        return headers


def _refuse_a_secret_column(where: str, name: str, value: str) -> None:
    """Refuse a credential that comes from a column, since the bundle stores those."""
    columns = columns_for(placeholders(value)).inputs
    if columns and _CREDENTIAL.search(name):
        raise DriftlabError(
            f"{where} takes a credential from the column '{columns[0]}', which would be written to "
            "the bundle. Keep it in the environment or .env, and name the variable in a header, as "
            "in 'Bearer ${MY_TOKEN}'."
        )


def _for_a_header(text: str) -> str:
    """Return `text` unchanged if a header can hold it, and otherwise percent-encoded."""
    if text.isascii() and text.isprintable() and text == text.strip():
        return text
    return quote(text, safe=string.punctuation.replace("%", ""), errors="surrogatepass")
