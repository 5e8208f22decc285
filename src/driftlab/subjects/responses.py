"""Reads a response as steps. The user's own system may tell of several, tools and all."""

import json
from typing import Any

from driftlab.answers.json_text import field_of
from driftlab.errors import ProviderError
from driftlab.files.logged_response import logged_responses
from driftlab.phrases import some_of
from driftlab.providers.own_system import RETURNED
from driftlab.records import Exchange, RawResponse, Reply, Step
from driftlab.replies import read_reply, why_empty


class MissingFieldError(ProviderError):
    """The response lacks `provider.response_field`."""


def read_steps(reply_format: str, raw: RawResponse) -> tuple[Step, ...]:
    """Raises `ProviderError`, and nothing else, if it holds no reply."""
    kind, _, name = reply_format.partition(":")
    if kind != RETURNED:
        return (Exchange(read_reply(reply_format, raw)),)
    facts: dict[str, Any] = {"http_status": raw.http_status, "body": raw.body}
    try:
        whole = json.loads(raw.body.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        if name:
            cause = f"The response is not JSON, so it has no '{name}'. Check provider.url."
            raise MissingFieldError(cause, **facts) from None
        whole = raw.body
    value = field_of(whole, name) if name else whole
    if name and value is None:
        raise MissingFieldError(
            f"The response has no '{name}'. It has: {some_of(_fields(whole), 20) or 'no field'}. "
            "Check provider.response_field.",
            **facts,
        )
    found = None if isinstance(value, str) else logged_responses(value)
    if not found:
        return (Exchange(_reply(value)),)
    if len(found) > 1:
        raise ProviderError(
            f"The response holds {len(found)} replies, and a trial is one.", **facts
        )
    steps, error = found[0]
    if error:
        raise ProviderError(error, **facts)
    return steps


def _reply(value: Any) -> Reply:
    text = (
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
    )
    return Reply("", why_empty("")) if value is None else Reply(text, why_empty(text))


def _fields(value: Any, prefix: str = "") -> list[str]:
    """The dotted names that lead to a value."""
    if isinstance(value, list) and value:
        value = {"0": value[0]}
    if not isinstance(value, dict) or not value or prefix.count(".") > 4:
        return [prefix[:-1] + " (null)" * (value is None)] if prefix else []
    return [name for key, item in value.items() for name in _fields(item, f"{prefix}{key}.")]
