"""The drift metrics: per case over its replies, then a plain mean over the measurable cases.

docs/metrics.md defines each one. `driftlab verify` recomputes them for stored bundles, so a
change to any value here is a change of the bundle format.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from statistics import fmean

from driftlab.analysis.intervals import clopper_pearson, effective_size, independent_pairs
from driftlab.analysis.pairs import Pairs, matching_pairs, pair_count
from driftlab.analysis.variants import counted_answers, counted_variants
from driftlab.answers.text import normalize, similarity
from driftlab.records import Answer, CaseResult, Trial, Variant
from driftlab.sameness.answers import answer_bucket, same_answer, same_decision, same_facts

Metrics = dict[str, float | None]

PAIR_RATES = ("agreement", "answer_agreement")
# Each task check, and the field of an answer that it averages.
CHECKS = {
    "schema_valid_rate": "schema_valid",
    "citation_accuracy": "citation_accuracy",
    "accuracy": "correct",
}
CASE_METRICS = (
    *PAIR_RATES,
    "consistency_pct",
    "all_agree",
    "normalized_agreement",
    "mean_drift",
    "similarity",
    "semantic_similarity",
    "decision_flip_rate",
    "factual_drift",
    *CHECKS,
)
_WHY_NULL = {
    "semantic_similarity": "switched off; set semantic_model",
    "decision_flip_rate": "the task has no decision: no SQL result and no task.decision_field",
    "schema_valid_rate": "the task has no schema",
    "citation_accuracy": "no reply cites a source",
    "accuracy": "no case has an expected answer",
    "latency": "no reply was timed",
    "input_tokens": "not every reply reported its usage",
    "output_tokens": "not every reply reported its usage",
}


@dataclass(frozen=True)
class CaseScore:
    id: str
    metrics: Metrics
    # For each rate that takes an interval: the independent observations behind it.
    sizes: dict[str, int]
    replies: int
    unmeasurable: str | None = None  # the reason
    sampled: tuple[str, ...] = ()  # metrics estimated from a seeded sample of pairs


def score_case(result: CaseResult, tolerance_pct: float) -> CaseScore:
    replies, variants = len(result.texts), counted_variants(result)
    metrics: Metrics = dict.fromkeys(CASE_METRICS)
    sizes: dict[str, int] = {}
    sampled: list[str] = []
    reason = None
    if replies < 2:
        reason = f"it has {replies} of the two replies needed"
    elif not variants:
        reason = "every reply is blank, refused or blocked"
    else:
        metrics |= _text_metrics(variants, replies, sampled)
        metrics |= _answer_metrics(counted_answers(variants), replies, tolerance_pct, sampled)
        sizes = dict.fromkeys(PAIR_RATES, independent_pairs(replies))
        for name in CHECKS:
            if checked := _check_rate(name, variants, replies):
                metrics[name], sizes[name] = checked
    metrics |= _intervals(metrics, sizes)
    metrics["error_rate"] = _error_rate(result.trials)
    return CaseScore(result.case.id, metrics, sizes, replies, reason, tuple(sampled))


def score_run(scores: Sequence[CaseScore], trials: Sequence[Trial]) -> Metrics:
    metrics: Metrics = {name: _mean(s.metrics[name] for s in scores) for name in CASE_METRICS}
    sizes = {
        name: effective_size(found)
        for name in (*PAIR_RATES, *CHECKS)
        if (found := [score.sizes[name] for score in scores if name in score.sizes])
    }
    agreements = [a for score in scores if (a := score.metrics["agreement"]) is not None]
    return {
        **metrics,
        **_intervals(metrics, sizes),
        "worst_case_agreement": min(agreements, default=None),
        "error_rate": _error_rate(trials),
        **_latencies(trials),
        **_token_counts(trials),
    }


def null_reasons(metrics: Metrics) -> dict[str, str]:
    """Why each undefined metric is undefined."""

    def reason(name: str) -> str:
        known = next((why for start, why in _WHY_NULL.items() if name.startswith(start)), None)
        drift_metric = not name.startswith(("latency", "input_", "output_"))
        if known is None or (drift_metric and metrics["agreement"] is None):
            return "no case is measurable"
        return known

    return {name: reason(name) for name, value in metrics.items() if value is None}


def _text_metrics(variants: list[tuple[Variant, int]], replies: int, sampled: list[str]) -> Metrics:
    # Pairs with an empty reply are in the denominator alone, so they score nothing.
    all_pairs = pair_count(replies)
    pairs = Pairs([(variant.text, count) for variant, count in variants])
    if pairs.sampled:
        sampled += ["mean_drift", "similarity"]
    normalized: Counter[str] = Counter()
    for variant, count in variants:
        normalized[normalize(variant.text)] += count
    tokens = cache(lambda text: frozenset(text.split()))

    def jaccard(a: str, b: str) -> float:
        shared = len(tokens(a) & tokens(b))
        return 1.0 if a == b else shared / max(1, len(tokens(a)) + len(tokens(b)) - shared)

    cosines = [v.semantic_similarity * n for v, n in variants if v.semantic_similarity is not None]
    return {
        "agreement": matching_pairs(count for _, count in variants) / all_pairs,
        "consistency_pct": 100 * variants[0][1] / replies,
        "all_agree": float(variants[0][1] == replies),
        "normalized_agreement": matching_pairs(normalized.values()) / all_pairs,
        "mean_drift": 1 - pairs.total(jaccard) / all_pairs,
        "similarity": pairs.total(similarity) / all_pairs,
        "semantic_similarity": sum(cosines) / replies if cosines else None,
    }


def _answer_metrics(
    answers: list[tuple[Answer, int]], replies: int, tolerance_pct: float, sampled: list[str]
) -> Metrics:
    def share(
        name: str, same: Callable[[Answer, Answer], bool], bucket: Callable[[Answer], Hashable]
    ) -> float:
        buckets = defaultdict(list)
        for answer, count in answers:
            buckets[bucket(answer)].append((answer, count))
        groups = [Pairs(members) for members in buckets.values()]
        if any(group.sampled for group in groups):
            sampled.append(name)
        return sum(group.total(same) for group in groups) / pair_count(replies)

    metrics: Metrics = {
        "answer_agreement": share("answer_agreement", same_answer, answer_bucket),
        "factual_drift": 1 - share("factual_drift", same_facts, _facts_bucket),
    }
    if any(answer.decides for answer, _ in answers):
        within = partial(same_decision, tolerance_pct=tolerance_pct)
        metrics["decision_flip_rate"] = 1 - share("decision_flip_rate", within, lambda _: None)
    return metrics


def _facts_bucket(answer: Answer) -> Hashable:
    return answer_bucket(answer) if answer.result else (answer.figures, answer.citations)


def _check_rate(
    name: str, variants: list[tuple[Variant, int]], replies: int
) -> tuple[float, int] | None:
    """A task check's rate, and the number of trials behind it."""
    values = [(getattr(variant.answer, CHECKS[name]), count) for variant, count in variants]
    checked = [(value, count) for value, count in values if value is not None]
    if not checked:
        return None
    # An empty reply is invalid and wrong, but it cites nothing, so it cannot cite wrongly.
    size = sum(count for _, count in checked) if name == "citation_accuracy" else replies
    return sum(value * count for value, count in checked) / size, size


def _intervals(metrics: Metrics, sizes: dict[str, int] | dict[str, float]) -> Metrics:
    ends: Metrics = {}
    for name in (*PAIR_RATES, *CHECKS):
        rate = metrics[name]
        interval = (None, None) if rate is None else clopper_pearson(rate, sizes[name])
        ends[f"{name}_low"], ends[f"{name}_high"] = interval
    return ends


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _error_rate(trials: Sequence[Trial]) -> float | None:
    return _mean(trial.reply is None for trial in trials)


def _latencies(trials: Sequence[Trial]) -> Metrics:
    """Nearest-rank percentiles over the attempts that brought a reply."""
    times = sorted(t.latency_ms for t in trials if t.reply and t.latency_ms is not None)
    return {
        f"latency_p{p}_ms": times[(p * len(times) + 99) // 100 - 1] if times else None
        for p in (50, 95, 99)
    }


def _token_counts(trials: Sequence[Trial]) -> Metrics:
    usages = [trial.reply.usage for trial in trials if trial.reply]
    totals: Metrics = {}
    for name in ("input_tokens", "output_tokens"):
        counts = [count for usage in usages if (count := getattr(usage, name, None)) is not None]
        totals[name] = sum(counts) if counts and len(counts) == len(usages) else None
    return totals
