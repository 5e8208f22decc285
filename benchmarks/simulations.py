"""Seeded simulations behind the statistical claims: python -m benchmarks.simulations

The tests run the same functions with fewer draws.
"""

import random
from collections import Counter
from itertools import cycle, product

from driftlab.stats.counting.metrics import score_case, score_run
from driftlab.stats.diagnosis.causes import find_causes
from tests.standins.planted import Planted
from tests.support import run_of

_MODELS = {
    "nearly steady": [[0.98, 0.02]],
    "wobbly": [[0.8, 0.15, 0.05]],
    "coin": [[0.5, 0.5]],
    "mixed cases": [[1.0], [0.9, 0.1], [0.25] * 4],
}
_REPEATS = {
    "1 case x 2": [2],
    "1 case x 16": [16],
    "1 case x 200": [200],
    "8 cases x 5": [5] * 8,
    "20 cases x 3": [3] * 20,
    "unequal": [2, 3, 5, 16, 60],
}
_MIXES = [
    [],
    *([cause] for cause in ("sampling", "prompt_cache", "concurrency", "backend")),
    *([cause] for cause in ("response_cache", "unexplained")),
    ["concurrency", "prompt_cache"],
    ["concurrency", "backend"],
    ["backend", "prompt_cache"],
    ["concurrency", "sampling"],
    ["backend", "unexplained"],
    ["concurrency", "prompt_cache", "backend"],
]
_STRENGTHS = {"strong": {"rate": 0.5, "share": 1.0}, "faint": {"rate": 0.2, "share": 0.375}}


def _draw(rng: random.Random, model: list[list[float]], repeats: list[int]) -> dict[str, list[str]]:
    replies = ["Yes, it is $5.", "Yes, it is $6.", "It is $5.", "No."]
    return {
        f"c{i}": rng.choices(replies[: len(weights)], weights, k=n)
        for i, (n, weights) in enumerate(zip(repeats, cycle(model)))
    }


def interval_coverage(draws: int, seed: int) -> dict[str, float]:
    """How often the interval holds the true agreement, for each model and size."""
    rng, coverage = random.Random(seed), {}
    for (name, model), (size, repeats) in product(_MODELS.items(), _REPEATS.items()):
        truths = [sum(p * p for p in weights) for _, weights in zip(repeats, cycle(model))]
        truth, hits = sum(truths) / len(truths), 0
        for _ in range(draws):
            run = run_of(_draw(rng, model, repeats))
            metrics = score_run([score_case(case, run.info) for case in run.cases], ())
            hits += metrics["agreement_low"] <= truth <= metrics["agreement_high"]
        coverage[f"{name}, {size}"] = hits / draws
    return coverage


def diagnosis_accuracy(endpoints: int, seed: int) -> dict[str, Counter[str]]:
    """By strength: endpoints, those with exactly the planted causes named, findings, false ones."""
    tallies = {strength: Counter[str]() for strength in _STRENGTHS}
    for number, (causes, strength) in zip(range(endpoints), cycle(product(_MIXES, _STRENGTHS))):
        rng = random.Random(f"{seed} {number}")
        cache_size = rng.choice([None, 1, 4])  # every prompt, the last one, or the last four
        endpoint = Planted(causes, seed=rng.random(), cache_size=cache_size, **_STRENGTHS[strength])
        experiments = endpoint.experiments(logprobs="sampling" in causes or rng.random() < 0.5)
        named = {finding.cause for finding in find_causes(experiments).findings}
        tallies[strength].update(
            endpoints=1,
            right=named == set(causes),
            findings=len(named),
            false=len(named - set(causes)),
        )
    return tallies


if __name__ == "__main__":
    covered = interval_coverage(draws=2000, seed=1)
    worst = min(covered, key=covered.__getitem__)
    print(f"Lowest coverage of {len(covered)} settings: {covered[worst]:.3f} ({worst})")
    for strength, tally in diagnosis_accuracy(endpoints=520, seed=1).items():
        print(f"Diagnosis, {strength} causes: {dict(tally)}")
