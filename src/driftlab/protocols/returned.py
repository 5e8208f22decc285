"""What the user's function or service returned. It may tell of several steps, tools and all."""

import json
import re
from dataclasses import replace
from typing import Any

from driftlab.core.dotted_names import field_of
from driftlab.core.errors import DriftlabError, ProviderError, ReplyNotFoundError
from driftlab.core.phrases import some_of
from driftlab.core.records import CACHE_HIT, Exchange, RawResponse, Reply, Step
from driftlab.files.row import FieldSet, field_key
from driftlab.protocols.envelopes import is_marked_cached, last_text, read_envelope
from driftlab.protocols.replies import why_empty
from driftlab.protocols.reply_parts import fields_of
from driftlab.protocols.responses import TrialSteps, failed_trial, read_any_response
from driftlab.protocols.returned_errors import adds_no_reply, why_failed
from driftlab.protocols.returned_format import ReturnedFormat

_PAGE = re.compile(r"\s*<(?:!doctype html|html)\b", re.IGNORECASE)
_NO_REPLY_ADDED = (
    "Its messages end with the user's, so it added no reply. If a field beside them holds the "
    "result, name it in task.decision_field, or set task.ignore_fields=[messages]."
)
_REPLY = "driftlab's reply"


def returned_steps(raw: RawResponse, form: ReturnedFormat) -> tuple[Step, ...]:
    try:
        found = _read(raw, form)
    except DriftlabError as error:
        fault = type(error) if isinstance(error, ProviderError) else ProviderError
        raise fault(str(error), http_status=raw.http_status, body=raw.body) from None
    steps, why = (
        found[0]
        if len(found) == 1
        else failed_trial(f"It holds {len(found)} replies, and a trial is one.")
    )
    if why:
        raise ProviderError(why, http_status=raw.http_status, body=raw.body)
    return steps


def _read(raw: RawResponse, form: ReturnedFormat) -> list[TrialSteps]:
    name = form.reply_field
    if raw.http_status == 202:
        raise ReplyNotFoundError(
            "The service only accepted the job (HTTP 202). Use a route that waits for its result."
        )
    try:
        whole = json.loads(raw.body.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        if name or _PAGE.match(raw.body):
            what = "a web page" if _PAGE.match(raw.body) else f"not JSON, so it has no '{name}'"
            raise ReplyNotFoundError(f"The response is {what}. Check provider.url.") from None
        whole = raw.body
    value = field_of(whole, name) if name else whole
    if why := why_failed(whole, form):
        return [failed_trial(why)]
    if adds_no_reply(value, form):
        return [failed_trial(_NO_REPLY_ADDED)]
    if name and value is None:
        raise ReplyNotFoundError(
            f"The response has no '{name}'. It has: {some_of(_fields(whole), 20) or 'no field'}. "
            "Check provider.response_field."
        )
    # A name of its own, since a reply in a field named `status` or `error` is no mark.
    field = name if "." in name else _REPLY
    is_read_later = not name or isinstance(value, str) or read_any_response(value)
    said = value if is_read_later else _reply(value).text
    beside = [
        (key, each)
        for key, each in fields_of(whole).items()
        if field_key(key) != field_key(name) and not form.is_named(key)
    ]
    envelope = FieldSet.from_pairs([*beside, (field, said)])
    known = None if isinstance(whole, str) else read_any_response(whole)
    if known and known[0][1] and any(map(form.is_named, fields_of(whole))):
        unnamed = {key: each for key, each in whole.items() if not form.is_named(key)}
        known = read_any_response(unnamed) and known  # else the error was the user's own field
    if known and (not name or last_text(known[0][0]) == value):
        found = known  # a vendor's response, with its tool calls and finish reason
    elif name and isinstance(whole, dict):
        # The fields beside the reply may mark an error, a cut or calls.
        found = read_envelope(envelope, [field], {})
    else:
        found = [((Exchange(_reply(value)),), None)]
    if is_marked_cached(envelope, [field]):
        return [(tuple(map(_from_a_cache, steps)), why) for steps, why in found]
    return found


def _from_a_cache(step: Step) -> Step:
    if isinstance(step, Exchange) and step.reply:
        return Exchange(replace(step.reply, notices=(CACHE_HIT,)))
    return step


def _reply(value: Any) -> Reply:
    if value is None or value == {} or value != value:  # NaN is no answer either
        return Reply("", why_empty(""))
    text = (
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
    )
    return Reply(text, why_empty(text))


def _fields(value: Any, prefix: str = "") -> list[str]:
    """The dotted names that lead to a value."""
    if isinstance(value, list) and value:
        value = {"0": value[0]}
    if not isinstance(value, dict) or not value or prefix.count(".") > 4:
        return [prefix[:-1] + " (null)" * (value is None)] if prefix else []
    return [name for key, item in value.items() for name in _fields(item, f"{prefix}{key}.")]
