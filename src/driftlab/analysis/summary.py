"""A run's `summary.json`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from driftlab.analysis.divergence import KINDS, find_divergence, find_hidden_drift
from driftlab.analysis.gate import evaluate_gate
from driftlab.analysis.metrics import CaseScore, null_reasons, score_case, score_run
from driftlab.analysis.names import facets
from driftlab.analysis.replay import replayed_trials
from driftlab.analysis.variants import counted_variants, variant_label
from driftlab.analysis.verdicts import worst_verdict
from driftlab.analysis.warnings import find_warnings
from driftlab.hashing import hash_text
from driftlab.records import CaseResult, Run

Summary = dict[str, Any]

_VARIANTS_WITH_TEXT = 20  # the rest are listed by hash; trace.jsonl has every text


def summarize(run: Run, comparison: Mapping[str, Any] | None = None) -> Summary:
    """`comparison` is the run's comparison with its baseline, if it has one."""
    scores = [score_case(result, run.info.tolerance_pct) for result in run.cases]
    metrics = score_run(scores, run.trials)
    replayed = replayed_trials(run)
    gate = evaluate_gate(
        run.info.config.get("gate", {}), metrics, scores, find_doubt(run, replayed)
    )
    cases = [_case(result, score, run) for result, score in zip(run.cases, scores, strict=True)]

    verdicts = ["no_drift_observed" if metrics["agreement"] == 1 else "drift"]
    verdicts += ["possibly_cached"] if replayed else []
    verdicts += ["not_measurable"] if any(score.unmeasurable for score in scores) else []
    verdicts += ["incomplete"] if _unanswered(run) else []
    verdicts += [gate.verdict] if gate else []
    verdicts += [comparison["verdict"]] if comparison else []
    return {
        "run_id": run.info.id,
        "verdict": worst_verdict(verdicts),
        "imported": run.info.imported,
        "labels": dict(run.info.labels),
        "facets": facets(run.info.labels, run.info.config if not run.info.imported else {}),
        "not_sent": dict(run.info.not_sent),
        "trials": trial_counts(run),
        "metrics": metrics,
        "null_reasons": null_reasons(metrics),
        "peak_in_flight": max((t.in_flight for t in run.trials if t.in_flight), default=None),
        "replayed_cases": list(replayed),
        "warnings": find_warnings(run, scores, replayed),
        "gate": asdict(gate) if gate else None,
        "comparison": comparison,
        "varying_cases": [case["id"] for case in _worst_first(cases)],
        "cases": cases,
    }


def trial_counts(run: Run) -> dict[str, int]:
    found = Counter(trial.status for trial in run.trials)
    return {
        "planned": run.info.planned,
        "ok": found["ok"],
        "empty": found["empty"],
        "failed": found["failed"],
    }


def find_doubt(run: Run, replayed: Mapping[str, int]) -> str | None:
    """Why this run can pass no gate and clear no comparison, if it cannot."""
    if unanswered := _unanswered(run):
        return f"{unanswered} of {run.info.planned} trials have no reply"
    for result in run.cases:
        if not is_measurable(result):
            return f"case {result.case.id} is not measurable"
    return "a cache may be answering" if replayed else None


def is_measurable(result: CaseResult) -> bool:
    return len(result.texts) >= 2 and bool(result.variants)


def _unanswered(run: Run) -> int:
    return run.info.planned - sum(len(result.texts) for result in run.cases)


def _case(result: CaseResult, score: CaseScore, run: Run) -> dict[str, Any]:
    divergence = find_divergence(result, run.info.tolerance_pct)
    hidden = find_hidden_drift(result)
    return {
        "id": result.case.id,
        "metrics": score.metrics,
        "replies": len(result.texts),
        "unmeasurable": score.unmeasurable,
        "sampled_metrics": list(score.sampled),
        "request_hash": result.request.hash if result.request else None,
        "retrieved_ids": [snippet.id for snippet in result.case.snippets],
        "backend": _backend(result),
        "variants": [
            {"label": variant_label(rank), "response_hash": hash_text(variant.text), "count": count}
            | ({"text": variant.text} if rank < _VARIANTS_WITH_TEXT else {})
            for rank, (variant, count) in enumerate(counted_variants(result))
        ],
        "divergence": asdict(divergence) if divergence else None,
        "hidden_drift": asdict(hidden) if hidden else None,
    }


def _backend(result: CaseResult) -> str:
    """What the fingerprints say about this case."""
    replies = [trial.reply for trial in result.trials if trial.reply]
    if not replies or any(reply.fingerprint is None for reply in replies):
        return "unknown"
    prints, texts = {r.fingerprint for r in replies}, {r.text for r in replies}
    if len({(reply.fingerprint, reply.text) for reply in replies}) > len(prints):
        return "variation within a backend"
    if len(prints) == 1:
        return "one backend, one output"
    return (
        "backend changed but output did not" if len(texts) == 1 else "output changed with backend"
    )


def _worst_first(cases: list[dict[str, Any]]) -> list[dict[str, Any]]:
    def harm(case: dict[str, Any]) -> tuple[int, float, float]:
        metrics = case["metrics"]
        kind = KINDS.index(case["divergence"]["kind"])
        return -kind, metrics["answer_agreement"], metrics["agreement"]

    return sorted((case for case in cases if case["divergence"]), key=harm)
