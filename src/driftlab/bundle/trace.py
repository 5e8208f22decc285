"""Convert trials to and from the lines of trace.jsonl, the audit trail.

A line is written as each call ends, and is built field by field instead of through pydantic.
"""

import sys
from collections.abc import Mapping
from dataclasses import fields, replace
from datetime import datetime
from functools import lru_cache
from typing import Any, NotRequired, cast

from typing_extensions import TypedDict

from driftlab.bundle.layout import timestamp
from driftlab.bundle.stored import Json, adapter, dump
from driftlab.core.errors import ProviderError
from driftlab.core.hashing import hash_text
from driftlab.core.records import (
    Action,
    Attempt,
    Case,
    Exchange,
    Form,
    RawResponse,
    Reply,
    RunInfo,
    Status,
    Step,
    Token,
    Trial,
    Usage,
    cost_usd,
)
from driftlab.core.records.steps import AppSpan
from driftlab.protocols.steps import read_steps
from driftlab.protocols.trial_steps import last_reply
from driftlab.stats.counting.compliance_metrics import ReferenceDifference

_UNSCORED_METRICS = ReferenceDifference()._asdict()

_ATTEMPT_FIELDS = [field.name for field in fields(Attempt) if field.name != "started"]
_USAGE_FIELDS = [field.name for field in fields(Usage)]
_NO_REPLY = Reply("")
_Steps = tuple[Step, ...]
_Spans = tuple[AppSpan, ...]


class StoredAttempt(TypedDict):
    timestamp: str
    duration_ms: float
    waited_ms: float
    http_status: int | None
    error: str | None
    body: str | None
    headers: dict[str, str] | None


class TraceLine(TypedDict):
    """One trial. `actions` covers all its steps; the other reply fields are its last exchange's."""

    sequence: int | None
    timestamp: str
    run_id: str
    model: str | None
    provider: str | None
    temperature: float | None
    seed: int | str | None
    task_type: str | None
    case_id: str
    repeat: int
    status: Status
    prompt: str
    response: str | None
    prompt_hash: str
    request_hash: str | None
    response_hash: str | None
    execution_time_ms: float | None
    compliance_metrics: dict[str, bool | float | None]
    regulatory_mappings: dict[str, str]
    error: str | None
    empty_reason: str | None
    finish_reason: str | None
    truncated: bool
    served_model: str | None
    system_fingerprint: str | None
    upstream: str | None
    response_id: str | None
    response_created: str | None
    usage: dict[str, int | None] | None
    has_logprobs: bool
    notices: list[str]
    in_flight: int | None
    attempts: list[StoredAttempt]
    raw_response: str | None
    actions: NotRequired[list[list[str]]]  # [tool name, arguments] pairs
    endpoint: NotRequired[str | None]
    correct: NotRequired[bool | None]  # the grade given by an imported log
    steps: NotRequired[list[Step]]  # empty for a trial that is one plain call
    cost_usd: NotRequired[float | None]  # the total; each exchange in `steps` has its own
    listed_cost_usd: NotRequired[float]  # as genai-prices gave it. With `steps`, it is in those
    unfinished: NotRequired[str | None]
    form: NotRequired[Form]  # if its case is a perturbed form of another
    # Of the user's function or service, where it has them. With `steps`, they are in those.
    trial_id: NotRequired[str]
    first_token_ms: NotRequired[float]
    spans: NotRequired[list[AppSpan]]


def trace_line(
    info: RunInfo, case: Case, request_hash: str | None, trial: Trial, raw_response: str | None
) -> Json:
    """Build the line for a trial. Sealing later fills in `sequence` and `compliance_metrics`."""
    exchange, labels = trial.exchange, info.labels
    reply = trial.reply or _NO_REPLY
    stores_steps = len(trial.steps) > 1 or exchange.wire
    attempts = [attempt_to_json(attempt) for attempt in exchange.attempts]
    line: TraceLine = {
        "sequence": None,
        "timestamp": attempts[-1]["timestamp"] if attempts else info.created,
        "run_id": info.id,
        "model": labels.get("model"),
        "provider": labels.get("provider"),
        "temperature": labels.get("temperature"),
        "seed": labels.get("seed"),
        "task_type": labels.get("task_type"),
        "case_id": trial.case_id,
        "repeat": trial.repeat,
        "status": trial.status,
        "prompt": case.prompt,
        "response": reply.text if trial.reply else None,
        "actions": [list(action) for each in trial.responses for action in each.actions],
        "prompt_hash": hash_text(case.prompt),
        "request_hash": request_hash,
        "response_hash": trial.response_hash,
        "execution_time_ms": trial.latency_ms,
        "compliance_metrics": _UNSCORED_METRICS,
        "regulatory_mappings": info.config["regulatory_mappings"],
        "error": trial.error,
        "empty_reason": reply.empty_reason,
        "finish_reason": reply.finish_reason,
        "truncated": reply.truncated,
        "served_model": reply.served_model,
        "system_fingerprint": reply.fingerprint,
        "upstream": reply.upstream,
        "endpoint": exchange.endpoint,
        "response_id": reply.response_id,
        "response_created": reply.created,
        "usage": _usage_to_json(reply.usage),
        "has_logprobs": bool(reply.tokens),
        "notices": list(reply.notices),
        "in_flight": exchange.in_flight,
        "correct": trial.correct,
        "attempts": attempts,
        "steps": _priced_steps(trial, info) if stores_steps else [],
        "cost_usd": cost_usd(info.price, trial.exchanges),
        "unfinished": trial.unfinished,
        "raw_response": raw_response,
    }
    if case.form:
        line["form"] = dump(case.form)
    if stores_steps:
        return cast(Json, line)
    own = {
        name: getattr(exchange, name) for name in ("trial_id", "first_token_ms", "listed_cost_usd")
    }
    spans = [dump(s) | {"path": list(s.path)} for s in exchange.spans] or None
    return {**line, **{k: v for k, v in (own | {"spans": spans}).items() if v is not None}}


def trial_from_line(line: Json, reply_format: str, endpoint: str | None = None) -> Trial:
    """Rebuild the trial as recorded. `endpoint` is the default for a line that has none."""
    steps = steps_from_json(line.get("steps"))
    if not steps:
        attempts = tuple(map(attempt_from_json, line["attempts"]))
        reply = None if line["response"] is None else _reply_from_line(line, reply_format)
        address = _interned(line.get("endpoint", endpoint))
        spans = adapter(_Spans).validate_python(line["spans"]) if "spans" in line else ()
        own = line.get("trial_id"), line.get("first_token_ms"), spans, line.get("listed_cost_usd")
        steps = (Exchange(reply, attempts, line["in_flight"], address, None, *own),)
    case_id = sys.intern(line["case_id"])
    return Trial(
        case_id, line["repeat"], steps, line["error"], line.get("correct"), line.get("unfinished")
    )


def _priced_steps(trial: Trial, info: RunInfo) -> list[Any]:
    return [
        stored | {"cost_usd": cost_usd(info.price, [step])}
        if isinstance(step, Exchange)
        else stored
        for step, stored in zip(trial.steps, steps_to_json(trial.steps), strict=True)
    ]


def steps_to_json(steps: _Steps) -> list[Any]:
    return list(dump(steps, _Steps))


def steps_from_json(values: Any) -> _Steps:
    return adapter(_Steps).validate_python(values) if values else ()


def reparse_trial(line: Json, trial: Trial, reply_format: str) -> Trial:
    """Parse the trial's raw responses again by the current rules. A failed trial stays failed."""
    if trial.reply is None:
        return trial
    try:
        if trial.exchange.wire:
            return replace(
                trial, steps=tuple(_reparse_step(step, reply_format) for step in trial.steps)
            )
        return with_steps(trial, steps_from_raw_line(line, reply_format))
    except ProviderError as problem:
        return replace(trial, steps=(replace(trial.exchange, reply=None),), error=str(problem))


def with_steps(trial: Trial, parsed: _Steps) -> Trial:
    """Replace a one-response trial's steps with `parsed`, keeping its attempts and timing.

    The same object is returned if nothing changes.
    """
    last = [step for step in parsed if isinstance(step, Exchange)][-1]
    steps = tuple(replace(trial.exchange, reply=last.reply) if s is last else s for s in parsed)
    return trial if steps == trial.steps else replace(trial, steps=steps)


def steps_from_raw_line(line: Json, reply_format: str) -> _Steps:
    return steps_from_raw(
        line["raw_response"], attempt_from_json(line["attempts"][-1]), reply_format
    )


def steps_from_raw(body: Any, attempt: Attempt, reply_format: str) -> _Steps:
    return read_steps(reply_format, RawResponse(body, attempt.http_status, attempt.headers or {}))


def _reparse_step(step: Step, reply_format: str) -> Step:
    if not isinstance(step, Exchange) or not step.wire:
        return step
    parsed = steps_from_raw(step.wire.raw_response, step.attempts[-1], reply_format)
    return replace(step, reply=last_reply(parsed))


def attempt_to_json(attempt: Attempt) -> StoredAttempt:
    values = {name: getattr(attempt, name) for name in _ATTEMPT_FIELDS}
    return cast(StoredAttempt, {"timestamp": timestamp(attempt.started), **values})


def attempt_from_json(values: Mapping[str, Any]) -> Attempt:
    started = datetime.fromisoformat(values["timestamp"]).timestamp()
    duration, waited, *rest = (values[name] for name in _ATTEMPT_FIELDS)
    return Attempt(started, duration, waited or 0.0, *rest)  # all zero waits share one float


def _reply_from_line(line: Json, reply_format: str) -> Reply:
    return Reply(
        text=sys.intern(line["response"]),  # most replies repeat, so share one copy
        empty_reason=line["empty_reason"],
        served_model=_interned(line["served_model"]),
        fingerprint=_interned(line["system_fingerprint"]),
        upstream=_interned(line["upstream"]),
        response_id=line["response_id"],
        created=_interned(line["response_created"]),
        finish_reason=_interned(line["finish_reason"]),
        truncated=line["truncated"],
        usage=line["usage"] and _shared_usage(**line["usage"]),
        tokens=_tokens_from_line(line, reply_format) if line["has_logprobs"] else None,
        notices=tuple(line["notices"]),
        actions=tuple(Action(*action) for action in line.get("actions", ())),
    )


def _tokens_from_line(line: Json, reply_format: str) -> tuple[Token, ...] | None:
    reply = cast(Exchange, steps_from_raw_line(line, reply_format)[0]).reply
    return reply.tokens if reply else None


def _usage_to_json(usage: Usage | None) -> dict[str, int | None] | None:
    if usage is None:
        return None
    counts = {name: getattr(usage, name) for name in _USAGE_FIELDS}
    always = _USAGE_FIELDS[:2]
    return {name: count for name, count in counts.items() if name in always or count is not None}


_shared_usage = lru_cache(maxsize=4096)(Usage)


def _interned(text: str | None) -> str | None:
    return text and sys.intern(text)
