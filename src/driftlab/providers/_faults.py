"""Decides what an HTTP error means for a run: retry, fail the trial, or stop."""

import json
import math
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from driftlab.credentials import redact_urls
from driftlab.errors import FatalProviderError, ProviderError, TransientError
from driftlab.providers._body import SETTING_FIELDS

_SPENT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|credit balance is too low|billing_hard_limit"
    r"|spend_limit_reached|token_quota_reached|\"quotaId\":\s*\"[^\"]*PerDay|\blimit: 0\b"
    r"|\"quotaValue\":\s*\"0\""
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
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"')
_STRUCTURE = ("model", "model_id", "messages", "contents", "system", "stream", "truncate", "shift")


@dataclass(frozen=True)
class Advice:
    """One provider's fixes, each a sentence."""

    key: str
    model: str = "Check provider.model and provider.base_url."
    context: str = "Shorten the prompt, lower max_tokens, or choose a model with a longer context."
    max_tokens: str = "Change max_tokens, or leave it out with max_tokens=null."


def classify(
    name: str, advice: Advice, sent: str, status: int, headers: Mapping[str, str], body: str
) -> ProviderError:
    """The error for a response that is not a success. `sent` is the request's body."""
    said, blamed = _read_error(body)
    cause = f"{name} answered HTTP {status}" + (f" ({said})." if said else ".")
    start = body[:8192]

    def fatal(fix: str) -> ProviderError:
        return FatalProviderError(f"{cause} {fix}", http_status=status, body=body)

    if status < 400:
        target = redact_urls(headers.get("location", "the right address"))
        return fatal(f"Following a redirect would send twice: point provider.base_url at {target}.")
    if status == 402 or (status < 500 and _SPENT.search(start)):
        return fatal("The quota or credit is spent: add more or wait for it to renew, then resume.")
    if status == 413 or (status != 429 and _TOO_LONG.search(start)):
        return fatal(f"The prompt is too long for the model's context. {advice.context}")
    if status in (408, 409, 425, 429) or status >= 500:
        kind = ProviderError if headers.get("x-should-retry") == "false" else TransientError
        return kind(cause, http_status=status, body=body, retry_after_s=_wait(headers, start))
    if status in (401, 403, 407) or _BAD_KEY.search(start):
        return fatal(advice.key)
    if status in (404, 405, 410) or "model_not_" in start:
        return fatal(advice.model)
    if field := _rejected_field(sent, blamed, said):
        return fatal(f"It rejects {field}. {_how_to_drop(field, advice)}")
    if _NO_MODEL.search(start):
        return fatal(advice.model)
    if _BAD_PARAMETER.search(start.lower()):
        return fatal("It rejects a parameter: check the settings and provider.params.")
    return ProviderError(cause, http_status=status, body=body)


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
        keys = ("error", "errors", "message", "errorMessage", "detail", "msg")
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


def _wait(headers: Mapping[str, str], body: str) -> float | None:
    """The seconds that the server asks us to wait."""
    delay = _RETRY_DELAY.search(body)
    after = headers.get("retry-after", "")
    for value, scale in (
        (headers.get("retry-after-ms", ""), 1000),
        (after, 1),
        (delay[1] if delay else "", 1),
    ):
        with suppress(ValueError):
            if math.isfinite(seconds := float(value) / scale):
                return max(seconds, 0.0)
    with suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(after).timestamp() - time.time(), 0.0)
    return None
