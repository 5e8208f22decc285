"""A run as flat rows, for MLflow's tables and for CSV."""

from collections.abc import Iterator
from typing import Any

from driftlab.analysis.summary import Summary
from driftlab.analysis.variants import counted_variants, variant_label
from driftlab.records import CaseResult, Reply, Run

_NO_REPLY = Reply("")


def case_rows(run: Run, summary: Summary) -> Iterator[dict[str, Any]]:
    for result, case in zip(run.cases, summary["cases"], strict=True):
        yield {
            "case_id": case["id"],
            "prompt": result.case.prompt,
            "variants": len(case["variants"]),
            "difference": case["divergence"] and case["divergence"]["kind"],
            **case["metrics"],
            "unmeasurable": case["unmeasurable"],
            "retrieved_ids": " ".join(case["retrieved_ids"]),
            "request_hash": case["request_hash"],
            "response_hash": case["variants"][0]["response_hash"] if case["variants"] else None,
        }


def trial_rows(run: Run) -> Iterator[dict[str, Any]]:
    for result in run.cases:
        labels = variant_labels(result)
        for trial in result.trials:
            reply = trial.reply or _NO_REPLY
            yield {
                "case_id": trial.case_id,
                "repeat": trial.repeat,
                "status": trial.status,
                "variant": labels.get(trial.text),
                "response": trial.reply and reply.text,
                "error": trial.error or reply.empty_reason,
                "finish_reason": reply.finish_reason,
                "execution_time_ms": trial.latency_ms,
                "attempts": len(trial.attempts),
                "in_flight": trial.in_flight,
                "input_tokens": reply.usage and reply.usage.input_tokens,
                "output_tokens": reply.usage and reply.usage.output_tokens,
                "served_model": reply.served_model,
                "system_fingerprint": reply.fingerprint,
                "request_hash": result.request and result.request.hash,
                "response_hash": trial.response_hash,
            }


def variant_labels(result: CaseResult) -> dict[str | None, str]:
    """Each text's letter."""
    return {v.text: variant_label(rank) for rank, (v, _) in enumerate(counted_variants(result))}
