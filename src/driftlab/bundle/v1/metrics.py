"""The metrics: per case over its replies, then a plain mean over the measurable cases."""

import random
import re
import unicodedata
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import accumulate, combinations
from math import comb
from statistics import fmean
from typing import Any, NamedTuple, TypeVar

from rapidfuzz.distance import Levenshtein

from driftlab.bundle.v1.answers import (
    Answer,
    answer_bucket,
    facts_bucket,
    same_answer,
    same_decision,
    same_facts,
)
from driftlab.bundle.v1.bundle import Case

T = TypeVar("T")
Metrics = dict[str, Any]

PAIR_RATES = ("agreement", "answer_agreement")
# Each task check, and the field of an answer that it averages.
_CHECKS = {
    "schema_valid_rate": "schema_valid",
    "citation_accuracy": "citation_accuracy",
    "accuracy": "correct",
}
_CASE_METRICS = (
    *(*PAIR_RATES, "consistency_pct", "all_agree", "normalized_agreement", "mean_drift"),
    *("similarity", "semantic_similarity", "decision_flip_rate", "factual_drift", *_CHECKS),
)
_EXACT_UP_TO = 100  # distinct items
_SAMPLED_PAIRS = 2000
_REASONING = re.compile(r"\s*<(think|thinking|reasoning)>.*?</\1>|.*?\n</think>(?=\r?\n)", re.S)
_FENCE_LINE = re.compile(r"(`{3,}|~{3,})[\w+#.-]*[ \t]*\r?\n")


class Score(NamedTuple):
    case: Case
    metrics: Metrics
    sizes: dict[str, int]  # for each rate with an interval, the independent observations


def score_case(case: Case, tolerance_pct: float) -> Score:
    metrics: Metrics = dict.fromkeys(_CASE_METRICS)
    sizes, replies = {}, len(case.replies)
    if case.measurable:
        metrics |= _text_metrics(case) | _answer_metrics(case, tolerance_pct)
        sizes = dict.fromkeys(PAIR_RATES, replies // 2)
        for name, field in _CHECKS.items():
            values = ((getattr(v.answer, field), v.times) for v in case.variants.values())
            if checked := [(value, n) for value, n in values if value is not None]:
                sizes[name] = sum(n for _, n in checked) if name == "citation_accuracy" else replies
                metrics[name] = sum(value * n for value, n in checked) / sizes[name]
    metrics |= _intervals(metrics, sizes) | {"error_rate": _error_rate([case])}
    return Score(case, metrics, sizes)


def score_run(scores: Sequence[Score]) -> Metrics:
    def known(name: str) -> list[float]:
        return [score.metrics[name] for score in scores if score.metrics[name] is not None]

    metrics: Metrics = {n: fmean(found) if (found := known(n)) else None for n in _CASE_METRICS}
    sizes = {
        name: effective_size(counts)
        for name in (*PAIR_RATES, *_CHECKS)
        if (counts := [score.sizes[name] for score in scores if name in score.sizes])
    }
    metrics |= _intervals(metrics, sizes)
    metrics["worst_case_agreement"] = min(known("agreement"), default=None)
    metrics["error_rate"] = _error_rate([score.case for score in scores])
    replies = [reply for score in scores for reply in score.case.replies]
    times = sorted(reply.latency_ms for reply in replies if reply.latency_ms is not None)
    for p in (50, 95, 99):
        metrics[f"latency_p{p}_ms"] = times[(p * len(times) + 99) // 100 - 1] if times else None
    for name in ("input_tokens", "output_tokens"):
        counts = [getattr(reply, name) for reply in replies]
        metrics[name] = sum(counts) if counts and None not in counts else None
    return metrics


def effective_size(sizes: Sequence[float]) -> float:
    return len(sizes) ** 2 / sum(1 / size for size in sizes)


def clopper_pearson(rate: float, size: float) -> tuple[float, float]:
    from scipy.special import betaincinv  # a quarter of a second, so only on use

    hits = rate * size
    low = 0.0 if rate <= 0 else float(betaincinv(hits, size - hits + 1, 0.025))
    high = 1.0 if rate >= 1 else float(betaincinv(hits + 1, size - hits, 0.975))
    return low, high


def _intervals(metrics: Metrics, sizes: Mapping[str, float]) -> Metrics:
    ends: Metrics = {}
    for name in (*PAIR_RATES, *_CHECKS):
        interval = clopper_pearson(metrics[name], sizes[name]) if name in sizes else (None, None)
        ends[f"{name}_low"], ends[f"{name}_high"] = interval
    return ends


def _error_rate(cases: Sequence[Case]) -> float | None:
    trials = sum(case.trials for case in cases)
    return (trials - sum(len(case.replies) for case in cases)) / trials if trials else None


def _text_metrics(case: Case) -> Metrics:
    variants, replies = case.variants.values(), len(case.replies)
    texts, pairs = [(variant.text, variant.times) for variant in variants], comb(replies, 2)
    normalized: Counter[str] = Counter()
    for text, times in texts:
        normalized[_normalize(text)] += times
    tokens = cache(lambda text: frozenset(text.split()))

    def jaccard(a: str, b: str) -> float:
        shared = len(tokens(a) & tokens(b))
        return 1.0 if a == b else shared / max(1, len(tokens(a)) + len(tokens(b)) - shared)

    cosines = [
        v.semantic_similarity * v.times for v in variants if v.semantic_similarity is not None
    ]
    return {
        "agreement": _pairs_within(times for _, times in texts) / pairs,
        "consistency_pct": 100 * texts[0][1] / replies,
        "all_agree": float(texts[0][1] == replies),
        "normalized_agreement": _pairs_within(normalized.values()) / pairs,
        "mean_drift": 1 - _pair_total(texts, jaccard) / pairs,
        "similarity": _pair_total(texts, Levenshtein.normalized_similarity) / pairs,
        "semantic_similarity": sum(cosines) / replies if cosines else None,
    }


def _normalize(text: str) -> str:
    text = unicodedata.normalize("NFC", text)
    block = _REASONING.match(text) if "</" in text else None
    inner = (text[block.end() :] if block else text).strip()
    if opening := _FENCE_LINE.match(inner):
        fence, body = opening[1], inner[opening.end() :]
        if body.endswith(fence) and fence not in body[: -len(fence)]:
            inner = body[: -len(fence)].strip()
    return " ".join((inner or text).split())


def _answer_metrics(case: Case, tolerance_pct: float) -> Metrics:
    answers: dict[Hashable, tuple[Answer, int]] = {}
    for variant in case.variants.values():
        first, so_far = answers.get(variant.answer.identity, (variant.answer, 0))
        answers[first.identity] = (first, so_far + variant.times)

    def share(same: Callable[[Answer, Answer], bool], key: Callable[[Answer], Hashable]) -> float:
        buckets = defaultdict(list)
        for answer, times in answers.values():
            buckets[key(answer)].append((answer, times))
        return sum(_pair_total(b, same) for b in buckets.values()) / comb(len(case.replies), 2)

    metrics = {
        "answer_agreement": share(same_answer, answer_bucket),
        "factual_drift": 1 - share(same_facts, facts_bucket),
    }
    if any(answer.decides for answer, _ in answers.values()):
        within = partial(same_decision, tolerance_pct=tolerance_pct)
        metrics["decision_flip_rate"] = 1 - share(within, lambda _: None)
    return metrics


def _pairs_within(sizes: Iterable[int]) -> int:
    return sum(comb(size, 2) for size in sizes)


def _pair_total(counted: Sequence[tuple[T, int]], score: Callable[[T, T], float]) -> float:
    """The sum of `score` over all pairs. Among many items, the unequal pairs are sampled."""
    equal = sum(comb(n, 2) * score(item, item) for item, n in counted if n > 1)
    if len(counted) <= _EXACT_UP_TO:
        return equal + sum(m * n * score(a, b) for (a, m), (b, n) in combinations(counted, 2))
    draw = random.Random(0).random  # Python promises the same sequence for ever from this alone
    counts = [n for _, n in counted]
    ends = list(accumulate(counts))
    first_ends = list(accumulate(n * (ends[-1] - n) for n in counts))

    def sample() -> float:
        first = bisect_right(first_ends, int(draw() * first_ends[-1]))
        position = int(draw() * (ends[-1] - counts[first]))
        if position >= ends[first] - counts[first]:
            position += counts[first]
        return score(counted[first][0], counted[bisect_right(ends, position)][0])

    mean = sum(sample() for _ in range(_SAMPLED_PAIRS)) / _SAMPLED_PAIRS
    return equal + mean * (comb(ends[-1], 2) - _pairs_within(counts))
