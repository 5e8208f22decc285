"""Parses the value that the user's function or service returned, as one or more steps."""

import json
import re
from dataclasses import replace
from typing import Any

from driftlab.core.dotted_names import field_of, leaf_names
from driftlab.core.errors import DriftlabError, ProviderError, ReplyNotFoundError
from driftlab.core.phrases import some_of
from driftlab.core.records import BLANK, CACHE_HIT, Exchange, RawResponse, Reply, Step
from driftlab.files.row import FieldSet, field_key
from driftlab.protocols.autodetect import read_any_response
from driftlab.protocols.envelopes import is_marked_cached, read_envelope
from driftlab.protocols.replies import why_empty
from driftlab.protocols.reply_parts import Fields, fields_of
from driftlab.protocols.returned_errors import lacks_new_reply, why_failed
from driftlab.protocols.returned_format import ReturnedFormat
from driftlab.protocols.separate_calls import with_calls
from driftlab.protocols.streams import joined_stream
from driftlab.protocols.trial_steps import (
    TrialSteps,
    failed_trial,
    last_reply,
    last_text,
    with_last_reply,
    with_user_fields,
)
from driftlab.protocols.vendor_streams import OPENAI

_HTML_PAGE = re.compile(r"\s*<(?:!doctype html|html)\b", re.IGNORECASE)
_NO_REPLY_ADDED = (
    "Its messages end with the user's, so it added no reply. If a field beside them holds the "
    "result, name it in task.decision_field, or set task.ignore_fields=[messages]."
)
_STAND_IN_FIELD = "driftlab's reply"


def read_returned_steps(raw: RawResponse, form: ReturnedFormat) -> tuple[Step, ...]:
    try:
        if (stream := joined_stream(raw, form)) is None:
            return _steps(raw, form)
        # Each response of a stream is read as if it had come whole.
        responses, calls, fields = stream
        wholes = (replace(raw, body=json.dumps(each)) for each in responses)
        steps = tuple(s for whole in wholes for s in _steps(whole, form._replace(reply_field="")))
        return _with_additions(steps, calls, fields)
    except DriftlabError as error:
        error_type = type(error) if isinstance(error, ProviderError) else ProviderError
        raise error_type(str(error), http_status=raw.http_status, body=raw.body) from None


def _with_additions(
    steps: tuple[Step, ...], calls: list[Fields], fields: Fields
) -> tuple[Step, ...]:
    """Add what a stream holds beside its responses. A tool call needs no text."""
    steps = with_user_fields(with_calls([(steps, None)], calls)[0], fields)[0]
    if calls and (reply := last_reply(steps)) and reply.empty_reason == BLANK:
        return with_last_reply(steps, replace(reply, empty_reason=None))
    return steps


def _steps(raw: RawResponse, form: ReturnedFormat) -> tuple[Step, ...]:
    if len(found := _read(raw, form)) != 1:
        raise ProviderError(f"It holds {len(found)} replies, and a trial is one.")
    steps, why = found[0]
    if why:
        raise ProviderError(why)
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
        if name or _HTML_PAGE.match(raw.body):
            what = (
                "a web page" if _HTML_PAGE.match(raw.body) else f"not JSON, so it has no '{name}'"
            )
            raise ReplyNotFoundError(f"The response is {what}. Check provider.url.") from None
        whole = raw.body
    if isinstance(whole, list) and any(
        OPENAI.has(fields_of(part)) for part in whole
    ):  # yielded chunks
        whole = OPENAI.whole(list(map(fields_of, whole)))
    value = field_of(whole, name) if name else whole
    if why := why_failed(whole, form):
        return [failed_trial(why)]
    if lacks_new_reply(value, form):
        return [failed_trial(_NO_REPLY_ADDED)]
    if name and value is None:
        present = some_of(leaf_names(whole), 20) or "no field"
        raise ReplyNotFoundError(
            f"The response has no '{name}'. It has: {present}. Check provider.response_field."
        )
    # Use a stand-in name, so that a reply field called `status` or `error` is not read as a flag.
    field = name if "." in name else _STAND_IN_FIELD
    is_read_later = not name or isinstance(value, str) or read_any_response(value)
    reply = value if is_read_later else _reply(value).text
    siblings = [
        (key, each)
        for key, each in fields_of(whole).items()
        if field_key(key) != field_key(name) and not form.is_user_field(key)
    ]
    envelope = FieldSet.from_pairs([*siblings, (field, reply)])
    detected = None if isinstance(whole, str) else read_any_response(whole)
    if detected and detected[0][1] and any(map(form.is_user_field, fields_of(whole))):
        unnamed = {key: each for key, each in whole.items() if not form.is_user_field(key)}
        detected = (
            read_any_response(unnamed) and detected
        )  # None if only the user's field was an error
    if detected and (not name or last_text(detected[0][0]) == value):
        found = detected  # a vendor's response, with its tool calls and finish reason
    elif name and isinstance(whole, dict):
        # The fields next to the reply may report an error, truncation or tool calls.
        found = read_envelope(envelope, [field], {})
    else:
        found = [((Exchange(_reply(value)),), None)]
    if is_marked_cached(envelope, [field]):
        return [(tuple(map(_mark_cached, steps)), why) for steps, why in found]
    return found


def _mark_cached(step: Step) -> Step:
    if isinstance(step, Exchange) and step.reply:
        return Exchange(replace(step.reply, notices=(CACHE_HIT,)))
    return step


def _reply(value: Any) -> Reply:
    if value is None or value == {} or value != value:  # NaN also counts as empty
        return Reply("", why_empty(""))
    text = (
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
    )
    return Reply(text, why_empty(text))
