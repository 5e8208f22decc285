"""Why a run lacks a metric."""

from driftlab.counting.metrics import RATE_METRICS, Metrics
from driftlab.counting.rates import RATES
from driftlab.sameness.levels import DECISION, LEVELS

_WHY_NULL = {
    **{row.metric: row.why_null for row in LEVELS if row.why_null},
    **{row.metric: row.why_null for row in RATES},
    "semantic_similarity": "switched off; set semantic_model",
    "decision_flip_rate": DECISION.why_null,
    "factual_drift": "the task reads no figures or citations",
    "latency": "no reply was timed",
    "failed_attempt_rate": "a log does not tell of attempts",
    "cost_usd": "the price is unknown, or not every reply reported its usage; see provider.price",
    "input_tokens": "not every reply reported its usage",
    "output_tokens": "not every reply reported its usage",
}


def null_reasons(metrics: Metrics) -> dict[str, str]:
    """Why each undefined metric is undefined."""

    def reason(name: str) -> str:
        known = next((why for start, why in _WHY_NULL.items() if name.startswith(start)), None)
        of_pairs = not name.startswith(
            ("latency", "failed_", "cost", "input_", "output_", *RATE_METRICS)
        )
        if known is None or (of_pairs and metrics["agreement"] is None):
            return "no case is measurable"
        return known

    return {name: reason(name) for name, value in metrics.items() if value is None}
