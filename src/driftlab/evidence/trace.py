"""Trials to and from the lines of the audit trail."""

import sys
from collections.abc import Mapping
from dataclasses import fields
from datetime import datetime
from typing import Any

from driftlab.analysis.variants import departure, most_common_answer
from driftlab.evidence.codec import Json
from driftlab.evidence.layout import timestamp
from driftlab.hashing import hash_text
from driftlab.records import Answer, Attempt, Case, RawResponse, Reply, Run, RunInfo, Trial, Usage
from driftlab.replies import read_reply

UNJUDGED = dict.fromkeys(("schema_valid", "citation_accuracy", "decision_flip", "factual_drift"))

_ATTEMPT_FIELDS = [field.name for field in fields(Attempt) if field.name != "started"]
_NO_REPLY = Reply("")


def trace_line(
    info: RunInfo, case: Case, request_hash: str | None, trial: Trial, raw_response: str | None
) -> Json:
    """A line as it is appended. Sealing fills in `sequence` and `compliance_metrics`."""
    reply, labels, usage = trial.reply or _NO_REPLY, info.labels, None
    if reply.usage:
        usage = {
            "input_tokens": reply.usage.input_tokens,
            "output_tokens": reply.usage.output_tokens,
        }
    attempts = [attempt_to_json(attempt) for attempt in trial.attempts]
    return {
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
        "prompt_hash": hash_text(case.prompt),
        "request_hash": request_hash,
        "response_hash": trial.response_hash,
        "execution_time_ms": trial.latency_ms,
        "compliance_metrics": UNJUDGED,
        "regulatory_mappings": info.config["regulatory_mappings"],
        "error": trial.error,
        "empty_reason": reply.empty_reason,
        "finish_reason": reply.finish_reason,
        "truncated": reply.truncated,
        "served_model": reply.served_model,
        "system_fingerprint": reply.fingerprint,
        "upstream": reply.upstream,
        "response_id": reply.response_id,
        "response_created": reply.created,
        "usage": usage,
        "has_logprobs": bool(reply.tokens),
        "notices": list(reply.notices),
        "in_flight": trial.in_flight,
        "attempts": attempts,
        "raw_response": raw_response,
    }


def trial_from_line(line: Json, reply_format: str) -> Trial:
    attempts = tuple(map(attempt_from_json, line["attempts"]))
    reply = None
    if line["response"] is not None:
        reply = Reply(
            text=sys.intern(line["response"]),  # most replies repeat, so keep one copy
            empty_reason=line["empty_reason"],
            served_model=_shared(line["served_model"]),
            fingerprint=_shared(line["system_fingerprint"]),
            upstream=_shared(line["upstream"]),
            response_id=line["response_id"],
            created=line["response_created"],
            finish_reason=_shared(line["finish_reason"]),
            truncated=line["truncated"],
            usage=line["usage"] and Usage(**line["usage"]),
            tokens=reply_from_raw(line, reply_format).tokens if line["has_logprobs"] else None,
            notices=tuple(line["notices"]),
        )
    case_id = sys.intern(line["case_id"])
    return Trial(case_id, line["repeat"], reply, attempts, line["error"], line["in_flight"])


def reply_from_raw(line: Json, reply_format: str) -> Reply:
    last = line["attempts"][-1]
    raw = RawResponse(line["raw_response"], last["http_status"], last["headers"] or {})
    return read_reply(reply_format, raw)


def attempt_to_json(attempt: Attempt) -> Json:
    values = {name: getattr(attempt, name) for name in _ATTEMPT_FIELDS}
    return {"timestamp": timestamp(attempt.started), **values}


def attempt_from_json(values: Json) -> Attempt:
    started = datetime.fromisoformat(values["timestamp"]).timestamp()
    return Attempt(started, *(values[name] for name in _ATTEMPT_FIELDS))


class Judge:
    """Fills in `compliance_metrics`: against the baseline's answer, else the most common one."""

    def __init__(self, run: Run, baseline_answers: Mapping[str, Answer]) -> None:
        self._tolerance_pct = run.info.tolerance_pct
        self._variants = {result.case.id: result.variants for result in run.cases}
        common = {result.case.id: most_common_answer(result) for result in run.cases}
        self._references = {id_: variant.answer for id_, variant in common.items() if variant}
        self._references.update(baseline_answers)

    def compliance_metrics(self, line: Json) -> Mapping[str, Any]:
        if line["status"] == "failed":
            return UNJUDGED
        reference = self._references.get(line["case_id"])
        answer = None
        if line["status"] == "ok":
            answer = self._variants[line["case_id"]][line["response"]].answer
        has_schema = reference is not None and reference.schema_valid is not None
        found = departure(answer, reference, self._tolerance_pct)
        return {
            "schema_valid": answer.schema_valid if answer else False if has_schema else None,
            "citation_accuracy": answer.citation_accuracy if answer else None,
            "decision_flip": found.decision_flip,
            "factual_drift": found.factual_drift,
        }


def _shared(text: str | None) -> str | None:
    return text and sys.intern(text)
