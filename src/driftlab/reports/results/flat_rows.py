"""A run as flat rows, for MLflow's tables and for CSV."""

import json
from collections.abc import Iterator
from typing import Any

from driftlab.core.names import segment_fields
from driftlab.core.phrases import scalar_text
from driftlab.core.records import Reply, Run, Variant, cost_usd
from driftlab.scoring.levels import DECISION
from driftlab.stats.counting.metrics import token_count
from driftlab.stats.counting.pass_hat import PASS_HATS
from driftlab.stats.counting.rates import ACCURACY
from driftlab.stats.counting.summary_types import Summary
from driftlab.stats.variants import variant_labels

_NO_REPLY = Reply("")
_MARKS: dict[float | None, bool] = {0.0: False, 1.0: True}


def case_rows(run: Run, summary: Summary) -> Iterator[dict[str, Any]]:
    segments = segment_fields(run.info.config.get("segment_by"))
    for result, case in zip(run.cases, summary["cases"], strict=True):
        yield {
            "case_id": case["id"],
            "prompt": result.case.prompt,
            "variants": len(case["variants"]),
            "difference": case["divergence"] and case["divergence"]["kind"],
            **{name: None for name in PASS_HATS if name in summary["metrics"]},
            **case["metrics"],
            **{f"segment.{name}": result.case.fields.get(name) for name in segments},
            "unmeasurable": case["unmeasurable"],
            "retrieved_ids": " ".join(case["retrieved_ids"]),
            "request_hash": case["request_hash"],
            "response_hash": case["variants"][0]["response_hash"] if case["variants"] else None,
        }


def trial_rows(run: Run) -> Iterator[dict[str, Any]]:
    for result in run.cases:
        labels, decides = variant_labels(result), DECISION.name in result.judgements
        repeats, expected = (trial.repeat for trial in result.replies), result.case.expected
        marks = dict(zip(repeats, ACCURACY.values(result, run.info.reader, 0.5), strict=True))
        for trial in result.trials:
            reply, variant = trial.reply or _NO_REPLY, result.variant_of(trial)
            yield {
                "case_id": trial.case_id,
                "repeat": trial.repeat,
                "status": trial.status,
                "variant": labels.get(trial.output),
                "response": trial.reply and reply.text,
                "error": trial.error or reply.empty_reason,
                "finish_reason": reply.finish_reason,
                "execution_time_ms": trial.latency_ms,
                "attempts": sum(len(exchange.attempts) for exchange in trial.exchanges),
                "in_flight": trial.exchange.in_flight,
                "input_tokens": token_count([trial], "input_tokens"),
                "output_tokens": token_count([trial], "output_tokens"),
                "served_model": reply.served_model,
                "system_fingerprint": reply.fingerprint,
                "request_hash": result.request and result.request.hash,
                "response_hash": trial.response_hash,
                "decision": DECISION.label(variant) if variant and decides else None,
                "actions": json.dumps(variant.output.actions)
                if variant and variant.output.actions
                else None,
                "endpoint": trial.exchange.endpoint,
                "steps": len(trial.exchanges),
                "expected": None if expected is None else scalar_text(expected),
                "correct": _MARKS.get(marks.get(trial.repeat)),  # blank if undecided
                "cost_usd": cost_usd(run.info.price, trial.exchanges),
                **{f"check.{name}": _passed(variant, name) for name in run.info.checks},
            }


def _passed(variant: Variant | None, check: str) -> bool | None:
    verdict = (variant.checks or {}).get(check) if variant else None
    return verdict.value if verdict else None
