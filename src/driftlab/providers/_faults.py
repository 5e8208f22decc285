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
from driftlab.providers._waits import asked_wait, stated_wait

_SPENT = re.compile(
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
_STATUS_OF_TYPE = {"rate_limit_error": 429, "rate_limit_exceeded": 429} | dict.fromkeys(
    ("server_error", "api_error", "overloaded_error"), 500
)
_STRUCTURE = ("model", "model_id", "messages", "contents", "system", "stream", "truncate", "shift")


_PARAMS = "provider.params"


@dataclass(frozen=True)
class Advice:
    """One provider's fixes, each a sentence."""

    key: str
    model: str = "Check provider.model and provider.base_url."
    context: str = "Shorten the prompt, lower max_tokens, or choose a model with a longer context."
    max_tokens: str = "Change max_tokens, or leave it out with max_tokens=null."
    address: str = "provider.base_url"
    fields: str = _PARAMS


def classify(
    name: str, advice: Advice, sent: str, status: int, headers: Mapping[str, str], body: str
) -> ProviderError:
    """The error for a response that is not a success. `sent` is the request's body."""
    said, blamed = _read_error(body)
    start, answered = body[:8192], status
    status = (status_within(body) if status < 300 else None) or status
    within = "" if status == answered else f", with error {status} inside"
    cause = f"{name} answered HTTP {answered}{within}" + (f" ({said})." if said else ".")

    def fatal(fix: str, kind: type[ProviderError] = FatalProviderError) -> ProviderError:
        return kind(f"{cause} {fix}", http_status=answered, body=body)

    if status < 400:
        target = redact_urls(headers.get("location", "the right address"))
        return fatal(f"Following a redirect would send twice: point {advice.address} at {target}.")
    if status == 402 or (status < 500 and _SPENT.search(start)):
        return fatal("The quota or credit is spent: add more or wait for it to renew, then resume.")
    if status == 413 or (status != 429 and _TOO_LONG.search(start)):
        # The cause comes first, since a warning shows only the start of an error.
        message = f"{PromptTooLongError.CAUSE}. {advice.context} {cause}"
        return PromptTooLongError(message, http_status=answered, body=body)
    if status in (408, 409, 425, 429) or status >= 500:
        unstated = status == 429 and stated_wait(headers, start) is None
        passing = RateLimitError if unstated else TransientError
        kind = ProviderError if headers.get("x-should-retry") == "false" else passing
        return kind(
            cause, http_status=answered, body=body, retry_after_s=asked_wait(status, headers, start)
        )
    if status in (401, 403, 407) or _BAD_KEY.search(start):
        return fatal(advice.key)
    if status in (404, 405, 410) or "model_not_" in start:
        return fatal(advice.model)
    # A service's fields hold the case's own values, so the next case may well be taken.
    if advice.fields == _PARAMS and (field := _rejected_field(sent, blamed, said)):
        return fatal(f"It rejects {field}. {_how_to_drop(field, advice)}", RejectedRequestError)
    if _NO_MODEL.search(start):
        return fatal(advice.model)
    if _BAD_PARAMETER.search(start.lower()):
        return fatal(
            f"It rejects a parameter: check the settings and {advice.fields}.", RejectedRequestError
        )
    return ProviderError(cause, http_status=answered, body=body)


def status_within(body: str) -> int | None:
    """The status of an error in a 200, which a gateway sends before its upstream has answered."""
    if '"error"' not in body:  # spares nearly every reply a second parse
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
            return 402 if _SPENT.search(json.dumps(error)) else None
    return None


def _read_error(body: str) -> tuple[str, str]:
    """The server's message as one short line, and the parameter it blames."""
    error: Any = body
    with suppress(ValueError, RecursionError):
        error = json.loads(body)
    blamed = ""
    while error and isinstance(error, dict | list):
        if isinstance(error, list):
            error = error[0]
            continue
        blamed = blamed or str(error.get("param") or error.get("loc") or "")
        keys = ("error", "errors", "message", "errorMessage", "detail", "msg", "choices")
        inner = [error[key] for key in keys if error.get(key)]
        message = error.get("message")
        error = message if message and isinstance(message, str) else next(iter(inner), body)
    # Redacted before it is cut, since half a key would no longer be recognised.
    said = " ".join(redact_urls(str(error or "")[:8192]).split())
    return said[:300], blamed


def _rejected_field(sent: str, blamed: str, said: str) -> str | None:
    """The field of ours that the error names first."""
    fields = list(_optional_fields(json.loads(sent or "{}")))
    for word in re.findall(r"\w+", f"{blamed} {said}"):
        for field in fields:
            if _folded(word) == _folded(field):
                return field
    return None


def _optional_fields(body: Mapping[str, Any]) -> Iterator[str]:
    for name, value in body.items():
        if name in ("options", "generationConfig"):
            yield from value
        elif name not in _STRUCTURE:
            yield name


def _folded(name: str) -> str:
    return name.replace("_", "").lower()


def _how_to_drop(field: str, advice: Advice) -> str:
    setting = next((key for key, names in SETTING_FIELDS.items() if field in names), None)
    if setting == "max_tokens":
        return advice.max_tokens
    if setting:
        return f"Change the value, or leave it out with {setting}=null."
    return f"Change provider.params.{field}, or remove it."
