"""The error and the savings of `gate.stop_early`, beside a gate of fixed size.

    python -m benchmarks.stopping

Each case's pairs of replies agree with its own chance. The fixed gate counts the same pairs.
"""

from statistics import median
from typing import NamedTuple

import numpy as np

from driftlab.stats.counting.intervals import clopper_pearson
from driftlab.stats.counting.sequential import SequentialGate, SequentialTest, betting_interval

GATE, DRAWS, SEED = 0.9, 2000, 0
SETTINGS = {
    "Always agrees": ([1.0] * 8, 100),
    "Agreement 0.97": ([0.97] * 8, 100),
    "Agreement 0.6": ([0.6] * 8, 100),
    "At the gate": ([0.9] * 8, 1000),
    "At the gate: seven cases at 1, and one at 0.2": ([1.0] * 7 + [0.2], 1000),
    "At the gate: four cases at 1, and four at 0.8": ([1.0, 0.8] * 4, 1000),
    "At the gate: one case": ([0.9], 1000),
}


class Result(NamedTuple):
    passed: float
    failed: float
    calls: float  # the median


def stopping(chances: list[float], repeats: int, draws: int = DRAWS) -> Result:
    rng, ids = np.random.default_rng(SEED), [str(n) for n in range(len(chances))]
    intervals, calls = [], []
    for _ in range(draws):
        pairs = (rng.random((repeats // 2, len(chances))) < chances).astype(float)
        tally, made = SequentialTest([SequentialGate("agreement", GATE, ids)]), 0
        for made, row in enumerate(pairs.tolist(), 1):  # noqa: B007
            for case_id, same in zip(ids, row, strict=True):
                tally.add("agreement", case_id, [(same, same)])
            if tally.settled:
                break
        intervals.append(betting_interval(float(pairs[:made].mean()), pairs[:made].size))
        calls.append(2 * made * len(chances))
    return _result(intervals, median(calls))


def fixed(chances: list[float], repeats: int, draws: int = DRAWS) -> Result:
    rng, size = np.random.default_rng(SEED), repeats // 2 * len(chances)
    same = rng.binomial(repeats // 2, chances, (draws, len(chances))).sum(axis=1)
    return _result([clopper_pearson(n / size, size) for n in same], 2 * size)


def _result(intervals: list, calls: float) -> Result:
    lows, highs = np.array(intervals).T
    return Result(float((lows >= GATE).mean()), float((highs < GATE).mean()), calls)


if __name__ == "__main__":
    for name, setting in SETTINGS.items():
        found = (rule(*setting) for rule in (stopping, fixed))
        print(name, *(f"| {r.passed:.1%}, {r.failed:.1%} | {r.calls:,.0f}" for r in found))
