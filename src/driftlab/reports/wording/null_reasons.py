"""Why a run lacks a metric."""

from driftlab.scoring.levels import LEVELS
from driftlab.stats.counting.case_score import Metrics
from driftlab.stats.counting.metric_names import names_in

_WHY_NULL = {
    **{f"{row.name}_": row.why_null for row in LEVELS if row.why_null},
    "accuracy": "no case has an expected answer",
    "exact_accuracy": "no reply was checked against an expected answer by a built-in task",
    "score_icc": "it takes two cases with a score, and scores that are not all equal",
    "score_sd_between": "it takes two cases with a score, and one with two",
    "score_": "too few replies have a score that can be read",
    "worst_excess_flip_rate": "it takes two replies to a case in each form",
    "schema_valid_rate": "the task has no schema",
    "citation_accuracy": "no reply cites a source",
    "semantic_similarity": "switched off; set semantic_model",
    "judge_cost_usd": "the judge's price or usage is unknown; see judge_provider.price",
    "judge_self_agreement": "the judge was asked about no pair twice",
    "factual_drift": "the task reads no figures or citations",
    "latency": "no reply was timed",
    "failed_attempt_rate": "a log does not tell of attempts",
    "cost_usd": "the price is unknown, or not every reply reported its usage; see provider.price",
    "input_tokens": "not every reply reported its usage",
    "output_tokens": "not every reply reported its usage",
}


def null_reasons(metrics: Metrics) -> dict[str, str]:
    """Why each undefined metric is undefined."""
    rates = (rate.metric for rate in names_in(metrics).rates)
    of_replies = (
        "latency",
        "failed_",
        "cost",
        "input_",
        "output_",
        "judge_",
        "score_",
        "worst_excess",
        *rates,
    )

    def reason(name: str) -> str:
        known = next((why for start, why in _WHY_NULL.items() if name.startswith(start)), None)
        if known is None or (not name.startswith(of_replies) and metrics["agreement"] is None):
            return "no case is measurable"
        return known

    return {name: reason(name) for name, value in metrics.items() if value is None}
