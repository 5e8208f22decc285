"""The change test's power and false alarms, in seeded simulations: python -m benchmarks.change_test

The tests run the same scenarios with fewer draws.
"""

import json
import random
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from driftlab.core.records import Run
from driftlab.reports.results.comparison import compare_pair
from tests.support import run_of

Draw = Callable[[random.Random], tuple[Run, Run]]

_REASONS = [
    "The income covers the payments.",
    "The file shows one late payment.",
    "The collateral was valued this year.",
    "Employment has been stable.",
    "The requested term is long.",
    "Other debts are small.",
    "The purpose is a home repair.",
    "Savings would last some months.",
]
_REPLIES = ["It is $5.", "It is $6.", "That comes to $5.", "It is $7."]
_WORDINGS = ["It is ${}.", "That comes to ${}.", "The figure is ${}.", "${}, by the filing."]


def _runs(cases: int, repeats: int, *models: Callable[[int], str], **settings) -> tuple[Run, Run]:
    before, after = (
        run_of({f"c{i}": [model(i) for _ in range(repeats)] for i in range(cases)}, **settings)
        for model in models
    )
    return before, after


def turns_wrong(cases: int, rate: float, rng: random.Random, wordings: int = 1) -> tuple[Run, Run]:
    """No expected answer is given, so only the replies themselves can show it."""

    def model(wrong: float, _: int) -> str:
        return rng.choice(_WORDINGS[:wordings]).format(6 if rng.random() < wrong else 5)

    return _runs(cases, 5, partial(model, 0), partial(model, rate))


def behind_a_rationale(flipped: int | None, wobble: float, rng: random.Random) -> tuple[Run, Run]:
    def model(flip: int | None, case: int) -> str:
        declines = case == flip or (case != flipped and rng.random() < wobble)
        rationale = " ".join(rng.sample(_REASONS, 3))
        return json.dumps(
            {"rationale": rationale, "decision": "decline" if declines else "approve"}
        )

    decisions = {"decision_field": "decision"}
    return _runs(20, 10, partial(model, None), partial(model, flipped), decisions=decisions)


def one_reply_a_case(before: float, after: float, rng: random.Random) -> tuple[Run, Run]:
    def model(accuracy: float, _: int) -> str:
        return "It is $5." if rng.random() < accuracy else "It is $9."

    return _runs(100, 1, partial(model, before), partial(model, after), expected="$5")


def unchanged(
    cases: int, repeats: int, models: Sequence[Sequence[float]], rng: random.Random
) -> tuple[Run, Run]:
    def model(case: int) -> str:
        weights = models[case % len(models)]
        return rng.choices(_REPLIES[: len(weights)], weights)[0]

    return _runs(cases, repeats, model, model)


_MIXED = [[1.0], [0.9, 0.1], [0.25] * 4]
CHANGES: dict[str, Draw] = {
    "turns wrong in 10%, 20 x 5": partial(turns_wrong, 20, 0.1),
    "turns wrong in 2%, 200 x 5": partial(turns_wrong, 200, 0.02),
    "one decision of 20 flips, 10 repeats": partial(behind_a_rationale, 7, 0.0),
    "turns wrong in 10%, 20 x 5, in four wordings": partial(turns_wrong, 20, 0.1, wordings=4),
    "one decision of 20 flips, the others wobble by 10%": partial(behind_a_rationale, 7, 0.1),
    "accuracy 84% to 51%, 100 x 1": partial(one_reply_a_case, 0.84, 0.51),
}
NO_CHANGE: dict[str, Draw] = {
    "2% odd replies, 20 x 5": partial(unchanged, 20, 5, [[0.98, 0.02]]),
    "10% odd replies, 20 x 5": partial(unchanged, 20, 5, [[0.9, 0.1]]),
    "three replies, 8 x 5": partial(unchanged, 8, 5, [[0.7, 0.15, 0.15]]),
    "a coin, 1 x 5": partial(unchanged, 1, 5, [[0.5, 0.5]]),
    "a coin, 20 x 5": partial(unchanged, 20, 5, [[0.5, 0.5]]),
    "mixed cases, 9 x 16": partial(unchanged, 9, 16, _MIXED),
    "a free rationale and 10% odd decisions, 20 x 10": partial(behind_a_rationale, None, 0.1),
    "accuracy 84%, 100 x 1": partial(one_reply_a_case, 0.84, 0.84),
}


def verdicts(draw: Draw, draws: int, seed: int) -> Counter[str]:
    rng = random.Random(seed)
    return Counter(compare_pair(*draw(rng))["verdict"] for _ in range(draws))


def claimed_power(noise: float, draws: int, seed: int) -> tuple[float, float]:
    """The change that a cleared comparison says it would find, and how often that one is found."""
    rng = random.Random(seed)

    def model(new: float, _: int) -> str:
        return "It is $9." if rng.random() < new else _REPLIES[rng.random() < noise]

    same = (compare_pair(*_runs(20, 5, *[partial(model, 0)] * 2)) for _ in range(20))
    claims = sorted(claim for found in same if (claim := found["detectable_change"]))
    claim = claims[len(claims) // 2]
    found = verdicts(lambda _: _runs(20, 5, partial(model, 0), partial(model, claim)), draws, seed)
    return claim, found["changed"] / draws


def main(draws: int) -> None:
    for name, draw in (CHANGES | NO_CHANGE).items():
        found = verdicts(draw, draws, seed=1)
        cleared = draws - found["changed"] - found["inconclusive"]
        shares = [count / draws for count in (found["changed"], found["inconclusive"], cleared)]
        print("{:52} changed {:6.1%}  inconclusive {:6.1%}  exit 0 {:6.1%}".format(name, *shares))
    for noise in (0.02, 0.3):
        claim, power = claimed_power(noise, draws, seed=1)
        print(f"At {noise:.0%} odd replies it claims {claim:.0%}, and finds that in {power:.1%}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
