"""History's false events and power, in seeded simulations: python -m benchmarks.history

The tests run the same scenarios with fewer draws.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import expit, logit

from driftlab.stats.history.detection import Findings, find_changes
from driftlab.stats.history.shift import Panel

PROMPTS, REPEATS = 20, 10
Scenario = Callable[[np.random.Generator], str]


def log_odds(rng, days, *, spread=1.0, lopsided=False, noise=0.3, memory=0.0, together=0.0):
    """Each prompt's own, with daily noise, of which the share `memory` stays the next day."""
    wander = rng.normal(0, noise, (days, PROMPTS))
    for day in range(1, days):
        wander[day] = memory * wander[day - 1] + np.sqrt(1 - memory**2) * wander[day]
    if together:
        wander += rng.normal(0, together, (days, 1))
    if lopsided:
        return rng.choice([-1, 1], PROMPTS) * rng.uniform(1, 4, PROMPTS) + wander
    return rng.normal(0, spread, PROMPTS) + wander


def swap(rng):
    return rng.permutation(np.arange(PROMPTS) < PROMPTS // 2) * rng.choice([-2, 2], PROMPTS)


def watched(rng, odds) -> Findings:
    first = rng.binomial(REPEATS, expit(odds)) / REPEATS
    means = np.stack([first, 1 - first], axis=2).astype(np.float32)
    return find_changes([Panel("output", means, np.full(odds.shape, REPEATS))], range(len(odds)))


def ends_in_doubt(found, days):
    return found.unconfirmed_after is not None or days - 1 in found.outliers


def quiet(rng, days=365, **model):
    found = watched(rng, log_odds(rng, days, **model))
    return (
        "false event" if found.changes else "inconclusive" if ends_in_doubt(found, days) else "calm"
    )


def swapped(rng, earliest=14, latest=60, **model):
    day = rng.integers(earliest, latest + 1)
    odds = log_odds(rng, day + 30, **model)
    odds[day:] += swap(rng)
    found = watched(rng, odds)
    if not (changes := found.changes):
        return "inconclusive" if ends_in_doubt(found, len(odds)) else "missed"
    if len(changes) > 1:
        return "several events"
    if changes[0].first != day:
        return "misdated"
    return "found" if changes[0].confirmed <= day + 2 else "late"


def bad_days(rng, days=1, **model):
    day = rng.integers(14, 61)
    odds = log_odds(rng, day + 15, **model)
    odds[day : day + days] += swap(rng)
    found = watched(rng, odds)
    return "false event" if found.changes else "blip" if day in found.outliers else "not shown"


def one_prompt_falls(rng):
    odds = log_odds(rng, 24)
    odds[:, 0] = np.where(np.arange(24) < 14, np.inf, logit(0.4))
    found = watched(rng, odds)
    return "found" if found.changes else "inconclusive" if ends_in_doubt(found, 24) else "missed"


def slow_drift(rng):
    odds = log_odds(rng, 150)
    odds += np.clip((np.arange(150) - 30) / 90, 0, 1)[:, None] * 2 * swap(rng)
    return "found" if watched(rng, odds).changes else "missed"


SCENARIOS: dict[str, Scenario] = {
    "a year, no change": quiet,
    "a swap": swapped,
    "one bad day": bad_days,
    "a year, even odds": partial(quiet, spread=0),
    "a swap, even odds": partial(swapped, spread=0),
    "one bad day, even odds": partial(bad_days, spread=0),
    "a swap, lopsided odds": partial(swapped, lopsided=True),
    "a year, lopsided odds": partial(quiet, lopsided=True),
    "a week, no change": partial(quiet, days=7),
    "a swap after 1 check": partial(swapped, earliest=1, latest=1),
    "a swap after 2 to 4 checks": partial(swapped, earliest=2, latest=4),
    "a swap after 5 to 13 checks": partial(swapped, earliest=5, latest=13),
    "one prompt falls from 100% to 40%": one_prompt_falls,
    "two bad days": partial(bad_days, days=2),
    "a year, noise 1": partial(quiet, noise=1),
    "a year, noise 0.5 that lasts": partial(quiet, noise=0.5, memory=0.8),
    "a year, and noise 0.5 that all share": partial(quiet, together=0.5),
    "twice the swap, over 90 days": slow_drift,
}


def tally(scenario: Scenario, draws: int, seed: int = 1) -> Counter[str]:
    return Counter(scenario(np.random.default_rng([seed, draw])) for draw in range(draws))


if __name__ == "__main__":
    for place, (name, scenario) in enumerate(SCENARIOS.items()):
        draws = 200 if place < 3 else 50
        found = tally(scenario, draws).most_common()
        print(f"{name}: {', '.join(f'{what} {n / draws:.1%}' for what, n in found)}", flush=True)
