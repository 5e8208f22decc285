"""A run as flat rows, for MLflow's tables and for CSV."""

import json
from collections.abc import Iterator
from typing import Any

from driftlab.core.names import segment_fields
from driftlab.core.phrases import scalar_text
from driftlab.core.records import Reply, Run, Variant, cost_usd
from driftlab.reports.wording.fields import describe_values
from driftlab.reports.wording.sensitivity import describe_shift
from driftlab.scoring.levels import DECISION
from driftlab.stats.counting.app_steps import traced_cost
from driftlab.stats.counting.metrics import token_count
from driftlab.stats.counting.pass_hat import PASS_HATS
from driftlab.stats.counting.rates import ACCURACY
from driftlab.stats.counting.segment_members import segment_value
from driftlab.stats.counting.summary_types import Summary
from driftlab.stats.variants import variant_labels

_NO_REPLY = Reply("")
_MARKS: dict[float | None, bool] = {0.0: False, 1.0: True}


def case_rows(run: Run, summary: Summary) -> Iterator[dict[str, Any]]:
    segments = segment_fields(run.info.config.get("segment_by"))
    flipped = set(summary.get("flipped_cases", ()))
    straddling = set(scores["straddling_cases"]) if (scores := summary.get("scores")) else None
    for result, case in zip(run.cases, summary["cases"], strict=True):
        yield {
            "case_id": case["id"],
            "prompt": result.case.prompt,
            "variants": len(case["variants"]),
            "difference": case["divergence"] and case["divergence"]["kind"],
            "flipped": case["id"] in flipped,
            **({} if straddling is None else {"straddles": case["id"] in straddling}),
            **{name: None for name in PASS_HATS if name in summary["metrics"]},
            **case["metrics"],
            **{f"segment.{name}": segment_value(result.case, name) for name in segments},
            "unmeasurable": case["unmeasurable"],
            "retrieved_ids": " ".join(case["retrieved_ids"]),
            "request_hash": case["request_hash"],
            "response_hash": case["variants"][0]["response_hash"] if case["variants"] else None,
        }


def field_rows(summary: Summary) -> Iterator[dict[str, Any]]:
    for row in summary.get("fields", ()):
        yield {name: value for name, value in row.items() if name != "examples"} | {
            "varying_cases": " ".join(row["varying_cases"]),
            "differences": " ".join(row["differences"]),
            "values": "; ".join(
                f"{e['case_id']}: {describe_values(e, 200)}" for e in row["examples"]
            ),
        }


def step_rows(summary: Summary) -> Iterator[dict[str, Any]]:
    return ({**step, "path": " > ".join(step["path"])} for step in summary.get("steps", ()))


def sensitivity_rows(summary: Summary) -> Iterator[dict[str, Any]]:
    """Yield a row for each form of each perturbation."""
    for whole in summary.get("sensitivity", ()):
        for form in whole["forms"]:
            figures = {k: v for k, v in form.items() if k not in ("name", "label", "shifts")}
            yield {
                "perturbation": whole["name"],
                "form": form["name"],
                "level": whole["level"],
                **figures,
                "cases": " ".join(form["cases"]),
                "shifts": "; ".join(map(describe_shift, form["shifts"])),
            }


def trial_rows(run: Run) -> Iterator[dict[str, Any]]:
    has_score = run.info.reader.decisions.has_score
    for result in run.cases_and_forms:
        form = result.case.form
        of_form = {"original": form and form.original, "perturbation": form and form.perturbation}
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
                "cost_usd": traced_cost([trial]) or cost_usd(run.info.price, trial.exchanges),
                "trial_id": trial.exchange.trial_id,
                "time_to_first_token_ms": trial.exchange.first_token_ms,
                **(of_form if run.forms else {}),
                **({"score": variant and variant.score} if has_score else {}),
                **{f"check.{name}": _passed(variant, name) for name in run.info.checks},
            }


def _passed(variant: Variant | None, check: str) -> bool | None:
    verdict = (variant.checks or {}).get(check) if variant else None
    return verdict.value if verdict else None
