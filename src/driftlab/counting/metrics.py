"""Counts the metrics: per case from its judgements, then a plain mean over the cases.

docs/metrics.md defines each one. `driftlab verify` counts them again for stored bundles, so a
metric may be added here, but none may ever be counted another way.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean

from driftlab.counting.agreement import METRIC_OF_LEVEL, agreement
from driftlab.counting.evidence_gaps import why_unmeasurable
from driftlab.counting.intervals import clopper_pearson, effective_size, independent_pairs
from driftlab.counting.pairs import EXACT_UP_TO, pair_count, pair_total
from driftlab.counting.pass_hat import PASS_HATS, pass_hats
from driftlab.counting.rates import ACCURACY, RATES
from driftlab.counting.sequential import observations, whole_rounds
from driftlab.counting.similarity import similarity
from driftlab.records import CaseResult, ReaderSettings, Run, Trial, cost_usd

Metrics = dict[str, float | None]

# Coarser with each row, as readers expect them: `agreement` first.
LEVEL_METRICS = tuple(reversed(METRIC_OF_LEVEL.values()))
RATE_METRICS = tuple(rate.metric for rate in RATES)
CASE_METRICS = (
    *LEVEL_METRICS,
    *("consistency_pct", "all_agree", "normalized_agreement", "mean_drift", "similarity"),
    *("semantic_similarity", "decision_flip_rate", "factual_drift"),
    *RATE_METRICS,
)
# The metrics that count a rule's judgements, and whether each is the share that differs.
_JUDGED = {
    **{metric: (level, False) for level, metric in METRIC_OF_LEVEL.items()},
    "normalized_agreement": ("normalized", False),
    "decision_flip_rate": ("decision", True),
    "factual_drift": ("facts", True),
}


@dataclass(frozen=True)
class CaseScore:
    id: str
    metrics: Metrics
    # For each metric that takes an interval: the independent observations behind it.
    sizes: dict[str, int]
    replies: int
    unmeasurable: str | None = None  # the reason
    sampled: tuple[str, ...] = ()  # metrics estimated from a seeded sample of pairs
    observed: Mapping[str, Sequence[float]] | None = None  # under a stopping rule, by metric


def score_case(result: CaseResult, reader: ReaderSettings, *, stopping: bool = False) -> CaseScore:
    replies, reason = len(result.replies), why_unmeasurable(result)
    metrics: Metrics = dict.fromkeys(CASE_METRICS)
    sizes: dict[str, int] = {}
    sampled = []
    if not reason:
        metrics |= _text_metrics(result)
        sampled += ["mean_drift", "similarity"] if len(result.ranked) > EXACT_UP_TO else []
        for name, (rule, differing) in _JUDGED.items():
            if judgement := result.judgements.get(rule):
                share = agreement(judgement, result)
                metrics[name] = 1 - share if differing else share
                sampled += [name] if judgement.samples else []
        known = (name for name in LEVEL_METRICS if metrics[name] is not None)
        sizes = dict.fromkeys(known, independent_pairs(replies))
    for rate in RATES:
        if checked := [value for value in rate.values(result, reader) if value is not None]:
            metrics[rate.metric], sizes[rate.metric] = fmean(checked), len(checked)
            if rate is ACCURACY:
                metrics |= pass_hats(checked)
    observed = observations(result) if stopping else None
    metrics |= _sequential(metrics, [observed]) if observed else _intervals(metrics, sizes)
    metrics["error_rate"] = _error_rate(result.trials)
    return CaseScore(result.case.id, metrics, sizes, replies, reason, tuple(sampled), observed)


def score_whole(run: Run) -> tuple[list[CaseScore], Metrics]:
    info = run.info
    scores = [score_case(r, info.reader, stopping=bool(info.stopping)) for r in run.cases]
    paid = (exchange for trial in (*run.trials, *run.warmups) for exchange in trial.exchanges)
    return scores, score_run(scores, run.trials) | {"cost_usd": cost_usd(info.price, paid)}


def score_run(scores: Sequence[CaseScore], trials: Sequence[Trial]) -> Metrics:
    metrics: Metrics = {name: _mean(s.metrics[name] for s in scores) for name in CASE_METRICS}
    sizes = {
        name: [score.sizes[name] for score in scores if name in score.sizes]
        for name in (*LEVEL_METRICS, *RATE_METRICS)
    }
    metrics |= _intervals(metrics, {name: effective_size(n) for name, n in sizes.items() if n})
    if observed := [{n: s.observed[n] for n in s.sizes} for s in scores if s.observed]:
        metrics |= _sequential(metrics, observed)
    for name in (rate.metric for rate in RATES if rate.across_cases):
        metrics |= _interval(f"{name}_cases", metrics[name], len(sizes[name]))
    marked = [score.metrics for score in scores if score.metrics[ACCURACY.metric] is not None]
    for name in (name for name in PASS_HATS if marked and all(name in case for case in marked)):
        metrics[name] = _mean(case[name] for case in marked)
        metrics |= _interval(name, metrics[name], len(marked))
    agreements = [a for score in scores if (a := score.metrics["agreement"]) is not None]
    return {
        **metrics,
        "worst_case_agreement": min(agreements, default=None),
        "error_rate": _error_rate(trials),
        "failed_attempt_rate": failed_attempt_rate(trials),
        **latencies(trials),
        **{name: token_count(trials, name) for name in ("input_tokens", "output_tokens")},
    }


def _text_metrics(result: CaseResult) -> Metrics:
    # Pairs with an empty reply are in the denominator alone, so they score nothing.
    replies, ranked = len(result.replies), result.ranked
    texts = [(variant.output.shown, count) for variant, count in ranked]
    tokens = cache(lambda text: frozenset(text.split()))

    def jaccard(a: str, b: str) -> float:
        shared = len(tokens(a) & tokens(b))
        return 1.0 if a == b else shared / max(1, len(tokens(a)) + len(tokens(b)) - shared)

    cosines = [v.semantic_similarity * n for v, n in ranked if v.semantic_similarity is not None]
    return {
        "consistency_pct": 100 * ranked[0][1] / replies,
        "all_agree": float(ranked[0][1] == replies),
        "mean_drift": 1 - pair_total(texts, jaccard) / pair_count(replies),
        "similarity": pair_total(texts, similarity) / pair_count(replies),
        "semantic_similarity": sum(cosines) / replies if cosines else None,
    }


def _intervals(metrics: Metrics, sizes: Mapping[str, float]) -> Metrics:
    ends: Metrics = {}
    for name in (*LEVEL_METRICS, *RATE_METRICS):
        ends |= _interval(name, metrics[name], sizes.get(name, 0))
    return ends


def _sequential(metrics: Metrics, observed: Sequence[Mapping[str, Sequence[float]]]) -> Metrics:
    """Each also holds the metric itself, which drift over time may set apart from its pairs."""
    ends: Metrics = {}
    for name in (*LEVEL_METRICS, *RATE_METRICS):
        low, high = whole_rounds([case[name] for case in observed if name in case])
        ends[f"{name}_low"] = None if (rate := metrics[name]) is None else min(low, rate)
        ends[f"{name}_high"] = None if rate is None else max(high, rate)
    return ends


def _interval(name: str, rate: float | None, size: float) -> Metrics:
    low, high = (None, None) if rate is None else clopper_pearson(rate, size)
    return {f"{name}_low": low, f"{name}_high": high}


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _error_rate(trials: Sequence[Trial]) -> float | None:
    return _mean(trial.reply is None for trial in trials)


def failed_attempt_rate(trials: Sequence[Trial]) -> float | None:
    attempts = (a for trial in trials for exchange in trial.exchanges for a in exchange.attempts)
    return _mean(attempt.error is not None for attempt in attempts)


def latencies(trials: Sequence[Trial]) -> Metrics:
    """Nearest-rank percentiles over the attempts that brought a reply."""
    times = sorted(ms for t in trials if t.reply and (ms := t.latency_ms) is not None)
    return {
        f"latency_p{p}_ms": times[(p * len(times) + 99) // 100 - 1] if times else None
        for p in (50, 95, 99)
    }


def token_count(trials: Sequence[Trial], name: str) -> int | None:
    """Over every step, if each reported it."""
    counts = [getattr(reply.usage, name, None) for trial in trials for reply in trial.responses]
    return sum(filter(None, counts)) if counts and None not in counts else None
