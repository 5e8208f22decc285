"""Decides what an HTTP error means for a run: retry, fail the trial, or stop."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from driftlab.core.credentials import redact_urls
from driftlab.core.errors import (
    FatalProviderError,
    PromptTooLongError,
    ProviderError,
    RateLimitError,
    RejectedRequestError,
    TransientError,
)
from driftlab.protocols.request_labels import SETTING_FIELDS
from driftlab.providers._retry_after import explicit_retry_delay, retry_delay

_QUOTA_EXHAUSTED = re.compile(
    r"insufficient_quota|credit_balance_exhausted|credit balance is too low|billing_hard_limit"
    r"|spend_limit_reached|token_quota_reached|\"quotaId\":\s*\"[^\"]*PerDay|\blimit: 0\b"
    r"|\"quotaValue\":\s*\"0\"|budget_exceeded|Budget has been exceeded|ExceededBudget"
    r"|reached your specified (\w+ )?API usage limit|Key limit exceeded"
)
_BAD_KEY = re.compile(
    r"API_KEY_INVALID|(invalid|incorrect)[ _]api[ _-]key|api key (not valid|exp)", re.I
)
_NO_MODEL = re.compile(
    r"model_not_(found|supported)|(invalid|unknown) model|not a valid model"
    r"|\bmodel\b[^\n]{0,120}(not found|does not exist)",
    re.I,
)
_TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum context length|(prompt|input) is too long"
    r"|(exceeds?|longer than)[^.]{0,60}"
    r"(context (length|size|window|limit)|maximum number of tokens|total tokens limit)",
    re.I,
)
_BAD_PARAMETER = re.compile(
    r"(unsupported|unknown|unrecognized|invalid)[ _](request )?(param|argument\b|field|value)"
)
_HOLDS_AN_ERROR = re.compile(r'"error"\s*:\s*\{')
_STATUS_OF_TYPE = {"rate_limit_error": 429, "rate_limit_exceeded": 429} | dict.fromkeys(
    ("server_error", "api_error", "overloaded_error"), 500
)
_REQUIRED_FIELDS = (
    "model",
    "model_id",
    "messages",
    "contents",
    "input",
    "store",
    "system",
    "stream",
    "truncate",
    "shift",
)
_PARAMS = "provider.params"


@dataclass(frozen=True)
class ErrorHints:
    """What one provider's error messages tell the user to do, for each kind of error."""

    key: str
    model: str = "Check provider.model and provider.base_url."
    context: str = "Shorten the prompt, lower max_tokens, or choose a model with a longer context."
    max_tokens: str = "Change max_tokens, or leave it out with max_tokens=null."
    address: str = "provider.base_url"
    fields: str = _PARAMS
    # How an error says that the model needs the vendor's other API, and the setting for that.
    other_api: tuple[re.Pattern[str], str] | None = None


def error_for_response(
    name: str, hints: ErrorHints, sent: str, status: int, headers: Mapping[str, str], body: str
) -> ProviderError:
    """Return the exception for a failed response. `sent` is the body of the request."""
    message, parameter = _read_error(body)
    start, http_status = body[:8192], status
    status = (status_in_body(body) if status < 300 else None) or status
    within = "" if status == http_status else f", with error {status} inside"
    cause = f"{name} answered HTTP {http_status}{within}" + (f" ({message})." if message else ".")

    def fatal(fix: str, kind: type[ProviderError] = FatalProviderError) -> ProviderError:
        return kind(f"{cause} {fix}", http_status=http_status, body=body)

    if status < 400:
        target = redact_urls(headers.get("location", "the right address"))
        return fatal(f"Following a redirect would send twice: point {hints.address} at {target}.")
    if status == 402 or (status < 500 and _QUOTA_EXHAUSTED.search(start)):
        return fatal("The quota or credit is spent: add more or wait for it to renew, then resume.")
    if status == 413 or (status != 429 and _TOO_LONG.search(start)):
        # The cause comes first, since a warning shows only the start of an error.
        text = f"{PromptTooLongError.CAUSE}. {hints.context} {cause}"
        return PromptTooLongError(text, http_status=http_status, body=body)
    if status in (408, 409, 425, 429) or status >= 500:
        no_delay_given = status == 429 and explicit_retry_delay(headers, start) is None
        retryable = RateLimitError if no_delay_given else TransientError
        kind = ProviderError if headers.get("x-should-retry") == "false" else retryable
        return kind(
            cause,
            http_status=http_status,
            body=body,
            retry_after_s=retry_delay(status, headers, start),
        )
    if status in (401, 403, 407) or _BAD_KEY.search(start):
        return fatal(hints.key)
    if hints.other_api and hints.other_api[0].search(message):
        fix = f"This model needs the other API for such a request. Set {hints.other_api[1]}."
        return fatal(fix, RejectedRequestError)
    if status in (404, 405, 410) or "model_not_" in start:
        return fatal(hints.model)
    # A service's fields hold the case's own values, so the next case may well be accepted.
    if hints.fields == _PARAMS and (field := _rejected_field(sent, parameter, message)):
        return fatal(f"It rejects {field}. {_how_to_drop(field, hints)}", RejectedRequestError)
    if _NO_MODEL.search(start):
        return fatal(hints.model)
    if _BAD_PARAMETER.search(start.lower()):
        return fatal(
            f"It rejects a parameter: check the settings and {hints.fields}.", RejectedRequestError
        )
    return ProviderError(cause, http_status=http_status, body=body)


def status_in_body(body: str) -> int | None:
    """Return the status of an error inside a 200, as gateways report a failure upstream."""
    if not _HOLDS_AN_ERROR.search(body):  # spares nearly every reply a second parse
        return None
    try:
        parsed = json.loads(body)
    except (ValueError, RecursionError):
        return None
    match parsed:
        case {"error": dict(error)} | {"choices": [{"error": dict(error)}]}:
            for word in map(str, (error.get("code"), error.get("status"), error.get("type"))):
                if re.fullmatch("[45][0-9][0-9]", word):
                    return int(word)
                if word in _STATUS_OF_TYPE:
                    return _STATUS_OF_TYPE[word]
            return 402 if _QUOTA_EXHAUSTED.search(json.dumps(error)) else None
    return None


def _read_error(body: str) -> tuple[str, str]:
    """Return the server's message as one short line, and the parameter that it names."""
    error: Any = body
    with suppress(ValueError, RecursionError):
        error = json.loads(body)
    parameter = ""
    while error and isinstance(error, dict | list):
        if isinstance(error, list):
            error = error[0]
            continue
        parameter = parameter or str(error.get("param") or error.get("loc") or "")
        keys = ("error", "errors", "message", "errorMessage", "detail", "msg", "choices")
        inner = [error[key] for key in keys if error.get(key)]
        text = error.get("message")
        error = text if text and isinstance(text, str) else next(iter(inner), body)
    # Redacted before it is cut, since half a key would no longer be recognised.
    message = " ".join(redact_urls(str(error or "")[:8192]).split())
    return message[:300], parameter


def _rejected_field(sent: str, parameter: str, message: str) -> str | None:
    """Return the first optional field of the request that the error mentions."""
    fields = list(_optional_fields(json.loads(sent or "{}")))
    for word in re.findall(r"\w+", f"{parameter} {message}"):
        for field in fields:
            if _normalized(word) == _normalized(field):
                return field
    return None


def _optional_fields(body: Mapping[str, Any]) -> Iterator[str]:
    for name, value in body.items():
        if name in ("options", "generationConfig"):
            yield from value
        elif name not in _REQUIRED_FIELDS:
            yield name


def _normalized(name: str) -> str:
    return name.replace("_", "").lower()


def _how_to_drop(field: str, hints: ErrorHints) -> str:
    setting = next((key for key, names in SETTING_FIELDS.items() if field in names), None)
    if setting == "max_tokens":
        return hints.max_tokens
    if setting:
        return f"Change the value, or leave it out with {setting}=null."
    return f"Change provider.params.{field}, or remove it."
