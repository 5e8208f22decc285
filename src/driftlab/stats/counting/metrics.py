"""Counts the metrics: per case from its judgements, then a plain mean over the cases.

docs/reference.md defines each one. `driftlab verify` counts them again for stored bundles, so a
metric may be added here, but none may ever be counted another way.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from statistics import fmean

from driftlab.core.pair_sums import EXACT_UP_TO, pair_count, pair_total
from driftlab.core.records import CaseResult, Run, RunInfo, Trial, cost_usd
from driftlab.stats.counting.agreement import agreement, effective_sample_pairs
from driftlab.stats.counting.app_steps import model_calls, traced_cost
from driftlab.stats.counting.case_score import CaseScore, Metrics
from driftlab.stats.counting.doubts import why_unmeasurable
from driftlab.stats.counting.fields import count_fields, field_shares
from driftlab.stats.counting.flips import flipped_cases, has_flipped
from driftlab.stats.counting.intervals import clopper_pearson, effective_size, independent_pairs
from driftlab.stats.counting.metric_names import (
    MetricNames,
    metric_names,
    undecided_metric,
    undecided_share,
)
from driftlab.stats.counting.pass_hat import PASS_HATS, pass_hats
from driftlab.stats.counting.rates import ACCURACY
from driftlab.stats.counting.score_spread import case_score_metrics, readable_scores, score_metrics
from driftlab.stats.counting.sequential import Observation, observations, whole_rounds
from driftlab.stats.counting.similarity import similarity

_TEXT_METRICS = (
    *("consistency_pct", "all_agree", "normalized_agreement", "mean_drift", "similarity"),
    *("semantic_similarity", "decision_flip_rate", "factual_drift"),
)
# Further metrics that count a level's judgements, and whether each is the share that differs.
_ALSO_JUDGED = {
    "normalized_agreement": ("normalized", False),
    "decision_flip_rate": ("decision", True),
    "factual_drift": ("facts", True),
}


def score_case(result: CaseResult, info: RunInfo, *, stopping: bool = False) -> CaseScore:
    names, replies, reason = metric_names(info), len(result.replies), why_unmeasurable(result)
    metrics: Metrics = dict.fromkeys(_case_metrics(names))
    sizes: dict[str, int] = {}
    undecided: dict[str, float] = {}
    sampled, best_pass_hats = [], None
    if not reason:
        metrics |= _text_metrics(result)
        sampled += ["mean_drift", "similarity"] if len(result.ranked) > EXACT_UP_TO else []
        judged = {metric: (level, False) for level, metric in names.levels.items()} | _ALSO_JUDGED
        for name, (level, differing) in judged.items():
            if judgement := result.judgements.get(level):
                same, undecided[name] = agreement(judgement, result)
                metrics[name] = max(0.0, 1 - same - undecided[name]) if differing else same
                sampled += [name] if judgement.samples else []
                sizes[name] = independent_pairs(replies)
                if judgement.samples and info.levels:  # format 2 took a sample for the whole
                    sizes[name] = min(sizes[name], int(effective_sample_pairs(judgement, result)))
        sizes = {name: size for name, size in sizes.items() if name not in _ALSO_JUDGED}
    for rate in names.rates:
        if checked := [value for value in rate.values(result, info.reader) if value is not None]:
            metrics[rate.metric], sizes[rate.metric] = fmean(checked), len(checked)
            at_best = rate.values(result, info.reader, 1.0) if rate.is_undecided else checked
            best = [value for value in at_best if value is not None]
            undecided[rate.metric] = (sum(best) - sum(checked)) / len(checked)
            if rate is ACCURACY:
                metrics |= pass_hats(checked)
                best_pass_hats = pass_hats(best)
    metrics |= {undecided_metric(name): undecided.get(name) for name in names.may_be_undecided}
    observed = observations(result, names) if stopping else None
    metrics |= (
        _sequential(names, metrics, [observed]) if observed else _intervals(names, metrics, sizes)
    )
    metrics["error_rate"] = _error_rate(result.trials)
    scores = readable_scores(result) if info.reader.decisions.has_score else None
    if scores is not None:
        metrics |= case_score_metrics(scores, replies)
    return CaseScore(
        result.case.id,
        names,
        metrics,
        sizes,
        replies,
        reason,
        tuple(sampled),
        observed,
        best_pass_hats,
        field_shares(result),
        None if reason else has_flipped(result),
        scores,
    )


def score_all_cases(run: Run) -> tuple[list[CaseScore], Metrics]:
    info = run.info
    scores = [score_case(result, info, stopping=bool(info.stopping)) for result in run.cases]
    paid = (exchange for trial in (*run.trials, *run.unscored) for exchange in trial.exchanges)
    cost = cost_usd(info.price, paid) if info.price else traced_cost([*run.trials, *run.unscored])
    metrics = score_run(scores, run.trials) | {"cost_usd": cost}
    if info.judge and info.judge.reply_format:
        metrics |= _chat_judge_metrics(run, metrics["cost_usd"])
    return scores, metrics


def score_run(scores: Sequence[CaseScore], trials: Sequence[Trial]) -> Metrics:
    names = scores[0].names
    metrics: Metrics = {n: _mean(s.metrics[n] for s in scores) for n in _case_metrics(names)}
    sizes = {
        name: [score.sizes[name] for score in scores if name in score.sizes] for name in names.gated
    }
    metrics |= _intervals(
        names, metrics, {name: effective_size(n) for name, n in sizes.items() if n}
    )
    if observed := [{n: s.observed[n] for n in s.sizes} for s in scores if s.observed]:
        metrics |= _sequential(names, metrics, observed)
    for name in (rate.metric for rate in names.rates if rate.across_cases):
        metrics |= _interval(
            f"{name}_cases", metrics[name], _at_best(metrics, name), len(sizes[name])
        )
    marked = [score for score in scores if score.metrics[ACCURACY.metric] is not None]
    for name in (name for name in PASS_HATS if marked and all(name in s.metrics for s in marked)):
        metrics[name] = _mean(score.metrics[name] for score in marked)
        best = _mean((score.best_pass_hats or {})[name] for score in marked)
        metrics |= _interval(name, metrics[name], best, len(marked))
    agreements = [a for score in scores if (a := score.metrics["agreement"]) is not None]
    if fields := [row["agreement"] for row in count_fields(scores) if row["agreement"] is not None]:
        metrics["worst_field_agreement"] = min(fields)
    if scores[0].scores is not None:
        metrics |= score_metrics(scores)
    return {
        **metrics,
        "flipping_cases": len(flipped_cases(scores)) if agreements else None,
        "worst_case_agreement": min(agreements, default=None),
        "error_rate": _error_rate(trials),
        "failed_attempt_rate": failed_attempt_rate(trials),
        **latencies(trials),
        **_times_to_first_token(trials),
        **{name: token_count(trials, name) for name in ("input_tokens", "output_tokens")},
    }


def _case_metrics(names: MetricNames) -> tuple[str, ...]:
    rates = (rate.metric for rate in names.rates)
    undecided = map(undecided_metric, names.may_be_undecided)
    return (*names.levels.values(), *_TEXT_METRICS, *rates, *undecided)


def _chat_judge_metrics(run: Run, own_cost: float | None) -> Metrics:
    assert run.info.judge
    exchanges = [exchange for call in run.judge_calls for exchange in call.exchanges]
    cost = cost_usd(run.info.judge.price, exchanges) if exchanges else 0.0
    asked_twice = [r for result in run.cases for r in result.rulings if r.swapped]
    return {
        "judge_calls": len(run.judge_calls),
        "judge_cost_usd": cost,
        "judge_self_agreement": _mean(ruling.verdict == ruling.swapped for ruling in asked_twice),
        "cost_usd": None if own_cost is None or cost is None else own_cost + cost,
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


def _intervals(names: MetricNames, metrics: Metrics, sizes: Mapping[str, float]) -> Metrics:
    ends: Metrics = {}
    for name in names.gated:
        ends |= _interval(name, metrics[name], _at_best(metrics, name), sizes.get(name, 0))
    return ends


def _sequential(
    names: MetricNames, metrics: Metrics, observed: Sequence[Mapping[str, Sequence[Observation]]]
) -> Metrics:
    """Each also holds the metric itself, which drift over time may set apart from its pairs."""
    ends: Metrics = {}
    for name in names.gated:
        low, high = whole_rounds([case[name] for case in observed if name in case])
        ends[f"{name}_low"] = None if (rate := metrics[name]) is None else min(low, rate)
        ends[f"{name}_high"] = (
            None if (best := _at_best(metrics, name)) is None else max(high, best)
        )
    return ends


def _at_best(metrics: Metrics, name: str) -> float | None:
    """The metric, were all that is undecided to count in its favour."""
    rate = metrics[name]
    return None if rate is None else min(1.0, rate + undecided_share(metrics, name))


def _interval(name: str, rate: float | None, best: float | None, size: float) -> Metrics:
    """The low end counts what is undecided against the metric, and the high end for it."""
    low, high = (None, None) if rate is None else clopper_pearson(rate, size)
    if best is not None and best != rate:
        high = clopper_pearson(best, size).high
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
    times = (ms for t in trials if t.reply and (ms := t.latency_ms) is not None)
    return _percentiles("latency", sorted(times))


def _times_to_first_token(trials: Sequence[Trial]) -> Metrics:
    exchanges = (exchange for trial in trials if trial.reply for exchange in trial.exchanges)
    times = sorted(e.first_token_ms for e in exchanges if e.first_token_ms is not None)
    return _percentiles("time_to_first_token", times) if times else {}


def _percentiles(name: str, times: Sequence[float]) -> Metrics:
    return {
        f"{name}_p{p}_ms": times[(p * len(times) + 99) // 100 - 1] if times else None
        for p in (50, 95, 99)
    }


def token_count(trials: Sequence[Trial], name: str) -> int | None:
    """Over every step, if each reported it. A traced application's own model calls come first."""
    calls = (call for trial in trials for call in model_calls(trial) or trial.responses)
    counts = [getattr(call.usage, name, None) for call in calls]
    return sum(filter(None, counts)) if counts and None not in counts else None
