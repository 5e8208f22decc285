"""Turns an application's trace into the spans that a trial keeps, live or from a log."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from driftlab.core.blanks import TRIAL_ID
from driftlab.core.credentials import redact_urls, without_named_secrets
from driftlab.core.hashing import hash_text
from driftlab.core.records import Output, Trial, Usage
from driftlab.core.records.steps import AppSpan
from driftlab.protocols.autodetect import read_any_response
from driftlab.protocols.messages import chat_messages, content_text, parse_if_structured
from driftlab.protocols.prices import price_of_model
from driftlab.protocols.reply_parts import Fields, fields_of, text_of
from driftlab.protocols.span_conventions import stated_usage
from driftlab.protocols.spans import TraceSpan, read_span
from driftlab.protocols.transcripts import read_assistant_message
from driftlab.protocols.trial_steps import last_reply, last_text
from driftlab.protocols.vendor_fields import extra_message_fields

_LONGEST_TEXT = 20_000  # characters. The rest is kept as a hash
_DEEPEST_PATH = 20
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]{6,}>")  # in the `repr` of an object
_RESPONSE_MARKS = ("choices", "candidates", "done", "object")


def read_spans(spans: Sequence[Mapping[str, Any]], trial_id: str | None) -> tuple[AppSpan, ...]:
    """Return the spans of a live call, given as MLflow or OpenTelemetry writes them."""
    return app_spans([read_span(dict(span), {}) for span in spans], trial_id) if spans else ()


def app_spans(spans: Sequence[TraceSpan], trial_id: str | None = None) -> tuple[AppSpan, ...]:
    """Return the spans in the order in which they ended. `trial_id` is blanked in their texts."""
    by_id = {span.id: span for span in spans if span.id}
    around = {id(span): _ancestors(span, by_id) for span in spans}
    usages = {id(span): _usage(span) for span in spans}
    # A framework's span and its SDK's may describe one call, and an agent's may add up several.
    for span in [span for span in spans if usages[id(span)]]:
        usages |= dict.fromkeys(map(id, around[id(span)]))

    def text(value: Any) -> str:
        kept = without_named_secrets(_without_vendor_ids(value))
        said = (
            kept if isinstance(kept, str) else json.dumps(kept, ensure_ascii=False, sort_keys=True)
        )
        said = _ADDRESS.sub(
            ">", redact_urls(said.replace(trial_id, TRIAL_ID) if trial_id else said)
        )
        is_long = len(said) > _LONGEST_TEXT
        return sys.intern(f"{said[:_LONGEST_TEXT]}… {hash_text(said)}" if is_long else said)

    def kept(span: TraceSpan) -> AppSpan:
        usage, inputs = usages.get(id(span)), fields_of(span.operation.inputs)
        model = text_of(inputs.get("model") or inputs.get("model_name")) if usage else None
        price = price_of_model(model) if model else None
        took = span.ended - span.started if span.ended and span.started else None
        return AppSpan(
            tuple(text(each.name) for each in (*reversed(around[id(span)]), span)),
            text(span.operation.inputs),
            text(f"Error: {span.error}" if span.error else span.operation.outputs),
            took and round(1000 * took, 3),
            model,
            usage,
            price.of(usage) if price else None,
        )

    # Without an end, as in some exports, a span ends before the one around it.
    ended = sorted(spans, key=lambda s: (s.ended or 0, -len(around[id(s)]), s.started or 0))
    return _with_parallel_spans_sorted(ended, list(map(kept, ended)))


def _ancestors(span: TraceSpan, by_id: dict[str, TraceSpan]) -> list[TraceSpan]:
    found: list[TraceSpan] = []
    while len(found) < _DEEPEST_PATH and (parent := by_id.get(span.parent or "")):
        found.append(span := parent)
    return found


def _usage(span: TraceSpan) -> Usage | None:
    """Return a model call's tokens. A call that does not report them has None for each count."""
    stated = stated_usage(span.attributes)
    if span.operation.kind != "model" or span.error:
        return stated
    found = read_any_response(parse_if_structured(span.operation.outputs))
    reply = last_reply(found[0][0]) if found else None
    return (reply and reply.usage) or stated or Usage(None, None)


def _with_parallel_spans_sorted(
    spans: Sequence[TraceSpan], kept: list[AppSpan]
) -> tuple[AppSpan, ...]:
    """Sort the calls of one step that overlap by their input, since any of them may end first."""
    places = defaultdict(list)
    for place, span in enumerate(kept):
        places[span.path].append(place)
    for own in places.values():
        batches: list[list[int]] = []
        latest_end = 0.0
        for place in sorted(own, key=lambda place: spans[place].started or 0):
            if (spans[place].started or 0) >= latest_end:
                batches.append([])
            batches[-1].append(place)
            latest_end = max(latest_end, spans[place].ended or 0)
        for batch in batches:
            in_order = sorted((kept[at] for at in batch), key=lambda s: (s.input, s.output))
            for place, span in zip(sorted(batch), in_order, strict=True):
                kept[place] = span
    return tuple(kept)


def _without_vendor_ids(value: Any) -> Any:
    """Reduce each vendor's response and each chat message in `value` to what it says."""
    if isinstance(value, list):
        messages = chat_messages(value)
        return list(map(_said, messages) if messages else map(_without_vendor_ids, value))
    if not isinstance(value, dict):
        return value
    found = read_any_response(value) if value.keys() & _RESPONSE_MARKS else None
    if found and not any(error for _, error in found):
        said = [
            Trial("", 0, steps).output_so_far._replace(text=last_text(steps)) for steps, _ in found
        ]
        return said[0].shown if len(said) == 1 else [output.shown for output in said]
    if messages := chat_messages([value]):
        return list(map(_said, messages))
    if "_new_message_index" in value:  # pydantic-ai's result, whose private state holds ids
        value = {k: v for k, v in value.items() if k[:1] != "_" or k == "_new_messages_serialized"}
    is_a_call = value.get("type") in ("tool_call", "tool_use")
    return {k: _without_vendor_ids(v) for k, v in value.items() if not (is_a_call and k == "id")}


def _said(message: Fields) -> Fields:
    role, content = message["role"], content_text(message.get("content"))
    if role == "assistant" and (reply := last_reply(read_assistant_message(message)[0])):
        content = Output(reply.text or reply.empty_reason or "", reply.actions).shown
    return {role: content, **_without_vendor_ids(extra_message_fields(message, "type"))}
