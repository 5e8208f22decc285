"""A stratified permutation test of whether replies depend on one condition, all else equal."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from driftlab.stats.diagnosis.observations import Observation, grouped, usual_texts
from driftlab.stats.permutation import ALPHA, SEED, Floats, p_values

SHUFFLES = 4999
_MOST_PER_STRATUM = 200


@dataclass(frozen=True)
class Association:
    p_value: float
    # False if no arrangement of these replies could be significant. Such a test cannot give a
    # false finding, so it takes no share of the error budget (Tarone's rule).
    informative: bool
    shows_in_text: bool  # not in the log-probabilities alone
    # By level: its replies, and how many are unlike their case's usual one at the control level:
    # in text (`differ`), and in text or log-probabilities (`moved`).
    counts: dict[str, dict[str, int]]


def associate(
    observations: Sequence[Observation],
    level: Callable[[Observation], str],
    held: Callable[[Observation], Hashable],
    control: str | None = None,
) -> Association | None:
    """Shuffle `level` among replies to one case that share `held`. None if none can move."""
    strata = [
        group[:_MOST_PER_STRATUM]
        for group in grouped(observations, lambda o: (o.case_id, held(o)))
        if len(set(map(level, group))) > 1
    ]
    if not strata:
        return None
    rng = np.random.default_rng(SEED)
    statistic, shows_in_text = np.zeros(SHUFFLES + 1), False
    for group in strata:
        signatures = _codes([o.signature for o in group])
        if signatures.any():
            levels = np.tile(_codes([level(o) for o in group]), (SHUFFLES + 1, 1))
            levels[1:] = rng.permuted(levels[1:], axis=1)
            texts = _codes([o.output for o in group])
            statistic += _g_statistic(levels, texts) + _g_statistic(levels, signatures)
            shows_in_text |= bool(texts.any())
    p = p_values(statistic)
    tested = [o for group in strata for o in group]
    return Association(
        float(p[0]), p.min() <= ALPHA, shows_in_text, _counts(tested, level, control)
    )


def _codes(values: Sequence[Hashable]) -> np.ndarray:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values])


def _g_statistic(levels: np.ndarray, outcomes: np.ndarray) -> Floats:
    """For each row of `levels`, the likelihood-ratio statistic, less terms that shuffles keep."""
    statistic = np.zeros(len(levels))
    for outcome in np.flatnonzero(np.bincount(outcomes) > 1):
        chosen = levels[:, outcomes == outcome]
        for level in np.flatnonzero(np.bincount(levels[0]) > 1):
            count = (chosen == level).sum(axis=1)
            statistic += count * np.log(np.maximum(count, 1))
    return statistic


def _counts(
    observations: list[Observation], level: Callable[[Observation], str], control: str | None
) -> dict[str, dict[str, int]]:
    control = control or Counter(map(level, observations)).most_common(1)[0][0]
    usual = usual_texts(observations) | usual_texts(o for o in observations if level(o) == control)
    controls = [o for o in observations if level(o) == control]
    signatures = {
        group[0].case_id: Counter(o.signature for o in group).most_common(1)[0][0]
        for side in (observations, controls)
        for group in grouped((o for o in side if o.output == usual[o.case_id]), lambda o: o.case_id)
    }
    return {
        level(group[0]): {
            "replies": len(group),
            "differ": sum(o.output != usual[o.case_id] for o in group),
            "moved": sum(o.signature != signatures[o.case_id] for o in group),
        }
        for group in sorted(grouped(observations, level), key=lambda g: level(g[0]) == control)
    }
